# Home World with Q linear in word counts, which cannot express the best policy.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.tasks.home_world.protocol.HomeWorldQLearning
  init_args:
    env: lightning_rl/HomeWorld-v0
    epochs: 600
    learning_rate: 0.01
    n_envs: 5
    log_interval: 1000
    policy:
      class_path: lightning_rl.networks.LinearQNetwork
      init_args:
        encoder:
          class_path: lightning_rl.tasks.home_world.networks.Counts
          init_args: {of: words}
    evaluation: {deterministic: false, episodes: 1000, validation_episodes: 50}
