# DRRN on Saving John. Needs --model.env_kwargs.checkout, a clone of github.com/jvking/text-games.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.DRRN
  init_args:
    env: lightning_rl/SavingJohn-v0
    total_timesteps: 64000
    n_envs: 32
    train_freq: 4
    gradient_steps: 4
    target_update_interval: 1024
    gamma: 0.9
    temperature: 3.0
    policy:
      init_args:
        net_arch: [64]
        text: {vocabulary_size: 2048, choice_vocabulary_size: 512}
    evaluation: {deterministic: false, episodes: 5000, validation_episodes: 128}
