# TextWorldExpress, cloned from gold paths: fetch a coin from another room. Needs Java and the textworld-express extra.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.BC
  init_args:
    env: lightning_rl/TextWorldExpress-v0
    env_kwargs: {game: mapreader}
    env_wrappers: [lightning_rl.envs.wrappers.ChoiceHistory]
    last_action_and_reward: true
    info_keywords: [score]
    total_timesteps: 30720
    n_envs: 8
    n_steps: 64
    batch_size: 128
    teacher: env  # the gold path
    gradient_steps: 8
    learning_rate: {start: 3.0e-3, end: 1.0e-4}
    policy:
      init_args:
        net_arch: [64]
        activation: relu
        # The state gets no words of its own, with which it would learn the training games by heart.
        text: {interaction: match, width: 48, vocabulary_size: 1, choice_vocabulary_size: 1024}
    evaluation:
      deterministic: false
      episodes: 500
      validations: 0
      variants:
        unseen: {fold: test}
