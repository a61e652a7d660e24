# The DRRN paper's baselines, with its settings. policy.text.interaction is mlp for PA-DQN, slots for MA-DQN, or linear.
# Needs --model.env_kwargs.checkout, a clone of github.com/jvking/text-games.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.DRRN
  init_args:
    env: lightning_rl/MachineOfDeath-v0
    total_timesteps: 409600
    n_envs: 64
    train_freq: 4
    gradient_steps: 2
    batch_size: 256
    buffer_size: 200000
    target_update_interval: 2048
    gamma: 0.9
    double: false
    epsilon: 0.0
    temperature: 1.0
    test_temperature: 1.0
    policy:
      init_args:
        net_arch: []
        activation: tanh
        text: {interaction: mlp, width: 100, vocabulary_size: 2560, choice_vocabulary_size: 512}
    evaluation:
      deterministic: false
      episodes: 1000
      validations: 0
      variants:
        paraphrased: {paraphrase: true}
