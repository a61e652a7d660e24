# TextWorldExpress, from reward alone: fetch a coin from another room. Needs Java and the textworld-express extra.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.PPO
  init_args:
    env: lightning_rl/TextWorldExpress-v0
    env_kwargs: {game: mapreader}
    env_wrappers: [lightning_rl.envs.wrappers.ChoiceHistory]
    last_action_and_reward: true
    info_keywords: [score]
    total_timesteps: 40960
    n_envs: 8
    n_steps: 64
    batch_size: 128
    n_epochs: 2
    gamma: 0.9
    gae_lambda: 0.8
    ent_coef: 0.02
    learning_rate: {start: 1.5e-3, end: 1.0e-4}
    policy:
      init_args:
        net_arch: [64]
        activation: relu
        text: {interaction: match, width: 48, vocabulary_size: 512, choice_vocabulary_size: 1024}
    evaluation:
      deterministic: false
      episodes: 500
      validations: 0
      variants:
        unseen: {fold: test}
