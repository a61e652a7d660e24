# DRRN on Machine of Death. Needs --model.env_kwargs.checkout, a clone of github.com/jvking/text-games.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.DRRN
  init_args:
    env: lightning_rl/MachineOfDeath-v0
    total_timesteps: 307200
    n_envs: 64
    train_freq: 4
    gradient_steps: 3
    batch_size: 256
    buffer_size: 200000
    target_update_interval: 2048
    n_steps: 3
    gamma: 0.98
    temperature: {start: 3.0, end: 0.5}
    test_temperature: 0.5
    policy:
      init_args:
        net_arch: [64]
        text: {vocabulary_size: 2560, choice_vocabulary_size: 512, rewording: 0.4}
    evaluation:
      deterministic: false
      episodes: 5000
      validation_episodes: 64
      variants:
        paraphrased: {paraphrase: true}
