# Connect Four by self-play with PPO, scored against random moves.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.PPO
  init_args:
    env: classic/connect_four-v3
    total_timesteps: 2.5e+6
    n_envs: 64
    n_steps: 64
    batch_size: 512
    n_epochs: 2
    learning_rate: {start: 1.5e-3, end: 1.0e-4}
    gamma: 0.85
    gae_lambda: 0.7
    ent_coef: {start: 0.1, end: 0.06}
    normalize_rewards: false
    normalize_advantage: false
    policy:
      class_path: lightning_rl.networks.ActorCritic
      init_args: {net_arch: [256, 128], activation: relu}
    evaluation: {episodes: 10000, validation_episodes: 512}
