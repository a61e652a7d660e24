# Iterated learning: a two-symbol language is handed down from teacher to pupil.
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
      n_landmarks: 3
      n_colours: 3
      landmark_sizes: [0.1, 0.2]
      split: train
      vocabulary: 2
      symbol_cost: 0.01
      credit: mover
    total_timesteps: 1728000
    generation_steps: 192000
    kinds_per_generation: 4
    insight_coef: 3.0
    n_envs: 128
    n_steps: 25
    batch_size: 800
    chunk_length: 25
    n_epochs: 2
    learning_rate: {start: 2.0e-3, end: 2.0e-4}
    gamma: 0.9
    gae_lambda: 0.7
    ent_coef: {start: 0.05, end: 0.0}
    max_grad_norm: 1.0
    loss_weights:
      signalling: 0
    policy:
      class_path: lightning_rl.tasks.particles.network.ParticlePolicy
      init_args: {memory: gru}
    evaluation: {episodes: 2000, validation_episodes: 128, deterministic: false}
