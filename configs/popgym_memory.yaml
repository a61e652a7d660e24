# One budget for comparing memories on POPGym: change model.env and model.policy.memory. Needs the popgym extra.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.PPO
  init_args:
    env: popgym:popgym-CountRecallEasy-v0
    last_action_and_reward: true
    total_timesteps: 999424
    n_envs: 32
    n_steps: 128
    batch_size: 1024
    chunk_length: 64
    n_epochs: 3
    gamma: 0.95
    gae_lambda: 0.8
    learning_rate: {start: 2.0e-3, end: 1.0e-4}
    policy:
      init_args: {memory: lru}
    evaluation: {episodes: 500, validations: 0}
