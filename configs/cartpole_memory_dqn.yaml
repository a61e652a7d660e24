# CartPole with its velocities hidden, which DQN makes up for with a memory that it trains on replayed sequences.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.DQN
  init_args:
    env: CartPole-v1
    env_wrappers:
      - class_path: lightning_rl.envs.wrappers.KeepEntries
        init_args: {indices: [0, 2]}
    last_action_and_reward: true
    total_timesteps: 80000
    batch_size: 256
    gradient_steps: 2
    sequence_length: 16
    burn_in: 4
    n_steps: 20
    gamma: 0.997
    learning_rate: {start: 2.0e-3, end: 5.0e-5}
    exploration_final_eps: 0.4  # without new failures to learn from, a good policy can forget the cart's drift
    target_update_interval: 256
    policy:
      class_path: lightning_rl.networks.QNetwork
      init_args: {memory: gru, net_arch: [128], dueling: true}
