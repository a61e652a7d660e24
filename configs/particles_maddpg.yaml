# Emergent language among three agents: MADDPG.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.MADDPG
  init_args:
    env: lightning_rl.tasks.particles.parallel_env
    env_kwargs: {n_agents: 3, credit: mover}
    total_timesteps: 480000
    n_envs: 64
    train_freq: 2
    gradient_steps: 1
    batch_size: 256
    buffer_size: 50000
    learning_rate: {start: 2.0e-3, end: 2.0e-4}
    gamma: 0.9
    ent_coef: {start: 0.003, end: 0.0}
    max_grad_norm: 1.0
    loss_weights:
      signalling: 0.5
    policy:
      class_path: lightning_rl.tasks.particles.network.ParticlePolicy
    evaluation: {episodes: 2000, validation_episodes: 128, deterministic: false}
