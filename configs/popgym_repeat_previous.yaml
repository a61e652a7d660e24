# POPGym: name the suit that was dealt 64 cards ago, with a transformer. Needs the popgym extra.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.PPO
  init_args:
    env: popgym:popgym-RepeatPreviousHard-v0
    total_timesteps: 499712
    n_envs: 32
    n_steps: 128
    batch_size: 512
    chunk_length: 128
    n_epochs: 2
    gamma: 0.9
    gae_lambda: 0.7
    learning_rate: {start: 2.0e-3, end: 1.0e-4}
    policy:
      init_args: {memory: transformer}
    evaluation: {episodes: 1000}
