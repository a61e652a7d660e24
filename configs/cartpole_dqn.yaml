# CartPole with double, dueling, three-step DQN.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.DQN
  init_args:
    env: CartPole-v1
    total_timesteps: 49984
    gradient_steps: 8
    learning_rate: {start: 2.0e-3, end: 1.0e-4}
    target_update_interval: 256
    policy:
      class_path: lightning_rl.networks.QNetwork
      init_args: {dueling: true}
