# PPO on Pong, or on any Atari game by --model.env. Needs the ale-py extra.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.PPO
  init_args:
    env: ALE/Pong-v5
    env_kwargs: {repeat_action_probability: 0.0}  # no sticky actions, as in the published figures
    env_wrappers: [lightning_rl.envs.atari.StandardAtari]
    total_timesteps: 3.0e+6
    n_envs: 32
    n_steps: 32
    batch_size: 256
    n_epochs: 4
    learning_rate: {start: 5.0e-4, end: 0.0}
    clip_range: 0.15
    ent_coef: 0.01
    normalize_rewards: false
    optimizer_kwargs: {eps: 1.0e-5}
    policy:
      init_args:
        net_arch: []
        encoder:
          class_path: lightning_rl.networks.SpaceEncoder
          init_args: {image_features: 512}
    evaluation: {episodes: 20, validations: 0}
