# Pendulum with TD3, in the RL Zoo's settings.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.TD3
  init_args:
    env: Pendulum-v1
    total_timesteps: 20000
    gamma: 0.98
    buffer_size: 200000
    learning_starts: 10000
    policy:
      class_path: lightning_rl.networks.TD3Policy
      init_args: {net_arch: [400, 300], normalize_observations: false}
    evaluation: {episodes: 1000}
