# Two agents of mpe2 that each know the other's goal, with MAPPO. Needs the mpe2 extra.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: PPO
  init_args:
    env: mpe2.simple_reference_v3
    env_kwargs: {local_ratio: 0.0}  # both get the mean reward, which leaves that mean as it is
    total_timesteps: 320000
    n_envs: 64
    n_steps: 25
    batch_size: 400
    n_epochs: 6
    learning_rate: {start: 2.0e-3, end: 1.0e-4}
    gamma: 0.9
    gae_lambda: 0.7
    ent_coef: {start: 0.01, end: 0.0}
    policy:
      class_path: lightning_rl.networks.Signaller
      init_args: {activation: relu, action_factors: [5, 10], topic: [8, 9, 10], central_critic: observations}
    evaluation: {episodes: 2000, validation_episodes: 32, deterministic: false}
