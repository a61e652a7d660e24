# Two cups, one of them good: a GRU trained with A2C goes on learning with its weights frozen.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.A2C
  init_args:
    env: lightning_rl/Cups-v0
    env_kwargs: {p: 1.0}
    total_timesteps: 3.84e+6
    n_envs: 128
    n_steps: 20
    learning_rate: {start: 5.0e-3, end: 2.0e-4}
    gamma: 0.5
    ent_coef: {start: 0.1, end: 0.01}
    policy:
      class_path: lightning_rl.networks.ActorCritic
      # Whether to stay is the XOR of the last cup and reward. Without a hidden layer, some seeds never find it.
      init_args: {memory: gru, memory_size: 32, net_arch: [32], activation: relu}
    evaluation: {episodes: 200000, validation_episodes: 1024}
