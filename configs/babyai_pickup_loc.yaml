# BabyAI: pick up an object named by its kind and place, from the agent's own view. Needs the minigrid extra.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.PPO
  init_args:
    env: minigrid:BabyAI-PickupLoc-v0
    env_wrappers: [lightning_rl.envs.wrappers.RewardIsSuccess, lightning_rl.envs.wrappers.QuietReset]
    last_action_and_reward: true
    total_timesteps: 799744
    n_envs: 32
    n_steps: 16
    batch_size: 128
    chunk_length: 8
    n_epochs: 2
    gamma: 0.9
    gae_lambda: 0.8
    ent_coef: 0.03
    learning_rate: {start: 1.5e-3, end: 1.0e-4}
    policy:
      init_args:
        net_arch: [128]
        activation: relu
        memory: lru
        memory_size: 96
        text: {vocabulary_size: 128}
    evaluation: {deterministic: false, episodes: 10000, validations: 0}
