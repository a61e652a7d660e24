# Emergent language, unaided: MADDPG.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.MADDPG
  init_args:
    env: lightning_rl.tasks.particles.parallel_env
    env_kwargs: {n_agents: 3}
    total_timesteps: 4000000
    n_envs: 256
    train_freq: 2
    gradient_steps: 1
    batch_size: 512
    buffer_size: 100000
    learning_rate: {start: 2.0e-3, end: 2.0e-4}
    gamma: 0.9
    ent_coef: {start: 0.003, end: 0.0}
    max_grad_norm: 1.0
    loss_weights:
      signalling: {start: 0.2, end: 0.0, fraction: 0.5}
    policy:
      class_path: lightning_rl.tasks.particles.network.ParticlePolicy
      init_args: {goal_head: false, pointer: true, told_topic: false}
    evaluation: {episodes: 2000, validation_episodes: 128, deterministic: false}
