# CartPole with double, dueling, ten-step DQN.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.DQN
  init_args:
    env: CartPole-v1
    total_timesteps: 49984
    batch_size: 64
    n_steps: 10  # the cart takes hundreds of steps to drift off, and that news must travel back
    gamma: 0.995
    learning_rate: {start: 1.0e-3, end: 1.0e-4}
    target_update_interval: 256
    policy:
      class_path: lightning_rl.networks.QNetwork
      init_args: {net_arch: [256, 256], dueling: true}
