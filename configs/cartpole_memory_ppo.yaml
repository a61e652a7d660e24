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
    total_timesteps: 98304
    n_envs: 16
    n_steps: 128
    batch_size: 512
    chunk_length: 64  # the cart drifts slowly, and with short chunks some seeds let it leave the track
    n_epochs: 10
    gamma: 0.995
    # Once every episode succeeds, advantages are noise, so the steps shrink to nothing.
    learning_rate: {start: 4.0e-3, end: 0.0}
    clip_range: {start: 0.2, end: 0.0}
    policy:
      class_path: lightning_rl.networks.ActorCritic
      init_args: {memory: gru, net_arch: [64]}
