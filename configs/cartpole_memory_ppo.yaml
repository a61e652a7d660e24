# CartPole with its velocities hidden, which PPO makes up for with a GRU.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.PPO
  init_args:
    env: CartPole-v1
    env_wrappers:
      - class_path: lightning_rl.envs.wrappers.KeepEntries
        init_args: {indices: [0, 2]}
    total_timesteps: 99840
    n_envs: 16
    n_steps: 32
    batch_size: 256
    chunk_length: 16
    n_epochs: 10
    learning_rate: {start: 2.0e-3, end: 5.0e-5}
    normalize_advantage: false  # once every episode succeeds, advantages are noise, and should stay small
    policy:
      class_path: lightning_rl.networks.ActorCritic
      init_args: {memory: gru, net_arch: [64]}
