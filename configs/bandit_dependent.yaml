# Two arms whose chances sum to 1: a GRU learns that each pull tells about both.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.A2C
  init_args:
    env: lightning_rl/Bandit-v0
    env_kwargs: {kind: dependent, pulls: 100}
    total_timesteps: 3.84e+6
    n_envs: 128
    n_steps: 25
    learning_rate: {start: 1.0e-2, end: 2.0e-4}
    gamma: 0.0  # either arm tells as much, so there is nothing to gain by looking ahead
    ent_coef: {start: 0.1, end: 0.01}
    policy:
      class_path: lightning_rl.networks.ActorCritic
      init_args: {memory: gru, memory_size: 32, net_arch: [32], activation: relu}
    evaluation: {episodes: 100000, validation_episodes: 1024}
