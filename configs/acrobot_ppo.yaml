# Acrobot with PPO.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.PPO
  init_args:
    env: Acrobot-v1
    total_timesteps: 499712
    n_envs: 16
    n_steps: 128
    batch_size: 256
    n_epochs: 6
    learning_rate: {start: 1.0e-3, end: 5.0e-5}
    gae_lambda: 0.94
    evaluation: {episodes: 1000}
