# DRRN on TextWorld's tw-simple, or on your game with --model.env_kwargs.path. Needs the textworld extra.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.DRRN
  init_args:
    env: lightning_rl/TextWorld-v0
    total_timesteps: 20000
    n_envs: 8
    train_freq: 2
    gradient_steps: 4
    batch_size: 64
    learning_starts: 500
    target_update_interval: 256
    gamma: 0.7
    temperature: {start: 0.2, end: 0.1}
    test_temperature: 0.005
    policy:
      init_args:
        net_arch: [64]
        text: {vocabulary_size: 1024, choice_vocabulary_size: 256}
    evaluation: {deterministic: false, episodes: 5000, validation_episodes: 8}
