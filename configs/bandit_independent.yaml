# Five independent arms and 100 pulls: a network for each arm learns to explore, beside Thompson sampling and UCB1.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.PPO
  init_args:
    env: lightning_rl/Bandit-v0
    env_kwargs: {kind: independent, arms: 5, pulls: 100}
    total_timesteps: 7.68e+7
    n_envs: 1024
    n_steps: 100
    batch_size: 12800
    n_epochs: 1
    chunk_length: 100
    learning_rate: {start: 1.0e-2, end: 1.0e-4}
    gamma: 0.99
    gae_lambda: 0.5
    ent_coef: {start: 0.02, end: 0.001}
    policy:
      class_path: lightning_rl.tasks.bandits.tallies.TallyActorCritic
    evaluation: {episodes: 1000000, validation_episodes: 4096}
