# Pendulum with PPO: continuous actions.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.PPO
  init_args:
    env: Pendulum-v1
    total_timesteps: 99328
    n_envs: 8
    n_steps: 128
    learning_rate: {start: 2.0e-3, end: 1.0e-4}
    gamma: 0.95
    gae_lambda: 0.9
    ent_coef: {start: 0.03, end: 0.0}  # or some seeds stop exploring before they can swing up
    evaluation: {episodes: 1000}
