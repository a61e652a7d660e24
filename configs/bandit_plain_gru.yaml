# Five independent arms and 100 pulls, with one plain GRU, as in RL².
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.PPO
  init_args:
    env: lightning_rl/Bandit-v0
    env_kwargs: {kind: independent, arms: 5, pulls: 100}
    total_timesteps: 2.56e+7
    n_envs: 512
    n_steps: 100
    batch_size: 6400
    n_epochs: 1
    chunk_length: 100
    learning_rate: {start: 5.0e-3, end: 1.0e-4}
    gamma: 0.99
    gae_lambda: 0.7
    ent_coef: {start: 0.02, end: 0.001}
    policy:
      init_args: {memory: gru, memory_size: 64, activation: relu, net_arch: [64]}
    evaluation: {episodes: 200000, validation_episodes: 4096}
