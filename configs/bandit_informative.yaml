# Eleven arms, where the worst one names the best: a GRU learns to pay for information.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.PPO
  init_args:
    env: lightning_rl/Bandit-v0
    env_kwargs: {kind: informative}
    total_timesteps: 2.048e+6
    n_envs: 1024
    n_steps: 5
    batch_size: 1280
    n_epochs: 4
    learning_rate: {start: 5.0e-3, end: 5.0e-4}
    gamma: 1.0
    ent_coef: {start: 0.5, end: 0.02}
    policy:
      class_path: lightning_rl.networks.ActorCritic
      init_args: {memory: gru, memory_size: 48, net_arch: [64]}
    evaluation: {episodes: 100000, validation_episodes: 1024}
