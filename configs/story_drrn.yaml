# DRRN on the shipped Twine story, or on yours with --model.env_kwargs.path.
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
        text: {vocabulary_size: 2048, rewording: 0.4}
    loss_weights: {rewording: 0.5}
    evaluation: {deterministic: false, episodes: 5000, validation_episodes: 128}
