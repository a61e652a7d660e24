# Baba Is You, with the rules as words on the board: PPO with attention from objects to names.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.PPO
  init_args:
    env: lightning_rl/BabaInternal-v0
    total_timesteps: 393216
    n_envs: 1024
    n_steps: 16
    batch_size: 2048
    n_epochs: 2
    learning_rate: {start: 1.0e-2, end: 1.0e-3}
    gamma: 0.9
    gae_lambda: 0.8
    ent_coef: 0.01
    max_grad_norm: null
    normalize_rewards: false
    policy:
      class_path: lightning_rl.networks.ActorCritic
      init_args:
        encoder:
          class_path: lightning_rl.tasks.baba.network.RoleAttention
    evaluation:
      episodes: 2000
      validation_episodes: 256
      variants:
        held_out: {split: held_out}
        unseen_pairs: {split: unseen_pairs}
        size_30: {size: 30}
