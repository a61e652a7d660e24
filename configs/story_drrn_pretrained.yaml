# DRRN on a Twine story, with a frozen MiniLM that knows a choice in other words. Needs the transformers extra.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.DRRN
  init_args:
    env: lightning_rl/Story-v0
    total_timesteps: 128000
    n_envs: 32
    train_freq: 4
    gradient_steps: 3
    gamma: 0.95
    temperature: 3.0
    policy:
      init_args:
        net_arch: [64]
        text: {pretrained: sentence-transformers/all-MiniLM-L6-v2, recognize: true}
    evaluation: {deterministic: false, episodes: 5000, validation_episodes: 128}
