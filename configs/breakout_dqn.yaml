# DQN on Breakout, or on any Atari game by --model.env. The buffer takes 7.5 GB. Needs the ale-py extra.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.DQN
  init_args:
    env: ALE/Breakout-v5
    env_kwargs: {repeat_action_probability: 0.0}  # no sticky actions, as in the published figures
    env_wrappers: [lightning_rl.envs.atari.StandardAtari]
    total_timesteps: 1.0e+7
    n_envs: 8
    buffer_size: 1.0e+6
    learning_starts: 100000
    batch_size: 32
    train_freq: 1
    gradient_steps: 2
    target_update_interval: 1000
    learning_rate: 1.0e-4
    huber: true
    exploration_fraction: 0.1
    exploration_final_eps: 0.01
    policy:
      init_args:
        net_arch: []
        encoder:
          class_path: lightning_rl.networks.SpaceEncoder
          init_args: {image_features: 512}
    evaluation: {episodes: 20, validations: 0, deterministic: false}
