# Iterated learning with 25 meanings and six symbols. Each new agent first imitates its teacher, briefly.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.tasks.particles.iterated.IteratedLearning
  init_args:
    env: lightning_rl.tasks.particles.parallel_env
    env_kwargs:
      n_agents: 2
      n_landmarks: 10
      n_colours: 5
      landmark_sizes: [0.06, 0.08, 0.1, 0.12, 0.14]
      split: train
      vocabulary: 6
      symbol_cost: 0.01
      credit: mover
    total_timesteps: 1920000
    generation_steps: 384000
    imitation_steps: 32000
    teacher_rate: 0.5
    insight_coef: 3.0
    n_envs: 128
    n_steps: 25
    batch_size: 800
    chunk_length: 25
    n_epochs: 2
    learning_rate: {start: 2.0e-3, end: 2.0e-4}
    gamma: 0.9
    gae_lambda: 0.7
    ent_coef: {start: 0.03, end: 0.0}
    max_grad_norm: 1.0
    loss_weights:
      signalling: {start: 1.0, end: 0.0, fraction: 0.02}
    policy:
      class_path: lightning_rl.tasks.particles.network.ParticlePolicy
      init_args: {memory: gru}
    evaluation: {episodes: 2000, validation_episodes: 128, deterministic: false}
