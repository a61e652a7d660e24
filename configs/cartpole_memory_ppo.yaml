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
    total_timesteps: 99328
    n_envs: 16
    n_steps: 64
    batch_size: 512
    chunk_length: 16
    n_epochs: 10
    gamma: 0.995
    # Once every episode succeeds, advantages are noise, and the policy drifts unless its steps shrink to nothing.
    learning_rate: {start: 2.0e-3, end: 0.0}
    clip_range: {start: 0.2, end: 0.0}
    policy:
      class_path: lightning_rl.networks.ActorCritic
      init_args: {memory: gru, net_arch: [64]}
