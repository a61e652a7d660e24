# PPO on HalfCheetah, with the RL Zoo's settings. Needs the mujoco extra.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.PPO
  init_args:
    env: HalfCheetah-v5
    total_timesteps: 1.0e+6
    n_envs: 1
    n_steps: 512
    batch_size: 64
    n_epochs: 20
    gamma: 0.98
    gae_lambda: 0.92
    learning_rate: 2.0633e-05
    ent_coef: 0.000401762
    clip_range: 0.1
    max_grad_norm: 0.8
    vf_coef: 0.58096
    policy:
      init_args: {net_arch: [256, 256], activation: relu, log_std_init: -2}
    evaluation: {episodes: 10, validation_episodes: 2}
