# Pendulum with SAC, in the RL Zoo's settings.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.SAC
  init_args:
    env: Pendulum-v1
    total_timesteps: 20000
    learning_rate: 1.0e-3
    policy:
      class_path: lightning_rl.networks.SACPolicy
      init_args: {normalize_observations: false}
    evaluation: {episodes: 1000}
