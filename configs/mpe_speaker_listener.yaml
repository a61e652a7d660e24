# The speaker and the listener of mpe2, two unlike agents, with MADDPG. Needs the mpe2 extra.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.MADDPG
  init_args:
    env: mpe2.simple_speaker_listener_v4
    total_timesteps: 240000
    n_envs: 16
    train_freq: 2
    gradient_steps: 1
    batch_size: 256
    learning_rate: {start: 3.0e-3, end: 3.0e-4}
    gamma: 0.9
    evaluation: {episodes: 2000, validation_episodes: 32, deterministic: false}
