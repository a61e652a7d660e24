# Tic-tac-toe by self-play with PPO, scored against random moves.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.PPO
  init_args:
    env: classic/tictactoe-v3
    total_timesteps: 1.0e+6
    n_envs: 64
    n_steps: 32
    batch_size: 512
    n_epochs: 3
    learning_rate: {start: 2.0e-3, end: 1.0e-4}
    gae_lambda: 0.5
    ent_coef: {start: 0.4, end: 0.15}  # both sides must keep making mistakes, or neither meets the positions after them
    normalize_rewards: false
    normalize_advantage: false
    policy:
      class_path: lightning_rl.networks.ActorCritic
      init_args: {net_arch: [128, 128], activation: relu}
    evaluation: {episodes: 10000, validation_episodes: 512}
