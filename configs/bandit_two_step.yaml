# The two-step task: a GRU trained without a model behaves as if it had one.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.A2C
  init_args:
    env: lightning_rl/Bandit-v0
    env_kwargs: {kind: two_step}
    total_timesteps: 3.072e+6
    n_envs: 256
    n_steps: 20
    learning_rate: {start: 1.0e-2, end: 5.0e-4}
    gamma: 0.5
    ent_coef: {start: 0.1, end: 0.03}
    policy:
      class_path: lightning_rl.networks.ActorCritic
      init_args: {memory: gru, memory_size: 32, net_arch: [32], activation: relu}
    evaluation: {episodes: 10000, validation_episodes: 1024, deterministic: false}
