# CartPole with PPO.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.PPO
  init_args:
    env: CartPole-v1
    total_timesteps: 99840
    n_envs: 8
    n_steps: 32
    batch_size: 256
    n_epochs: 10
    learning_rate: {start: 1.0e-3, end: 5.0e-5}
    normalize_advantage: false  # once every episode succeeds, advantages are noise, and should stay small
