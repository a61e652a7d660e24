# SAC on HalfCheetah, with the RL Zoo's settings. Needs the mujoco extra.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.SAC
  init_args:
    env: HalfCheetah-v5
    total_timesteps: 1.0e+6
    learning_starts: 10000
    policy:
      init_args: {normalize_observations: false}
    evaluation: {episodes: 10, validation_episodes: 2}
