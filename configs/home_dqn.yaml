# Home World with a network on word counts, and a head each for the action and the object.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.tasks.home_world.protocol.HomeWorldQLearning
  init_args:
    env: lightning_rl/HomeWorld-v0
    epochs: 300
    learning_rate: 0.1
    n_envs: 2
    log_interval: 1000
    policy:
      class_path: lightning_rl.tasks.home_world.networks.TwoHeadedQNetwork
      init_args:
        encoder:
          class_path: lightning_rl.tasks.home_world.networks.Counts
          init_args: {of: words}
    evaluation: {deterministic: false, episodes: 1000, validation_episodes: 50}
