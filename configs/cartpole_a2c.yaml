# CartPole with A2C.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.A2C
  init_args:
    env: CartPole-v1
    total_timesteps: 499712
    n_envs: 16
    n_steps: 16
    learning_rate: {start: 2.0e-3, end: 5.0e-5}
