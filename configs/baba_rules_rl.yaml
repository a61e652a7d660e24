# Baba Is You, where a rule must be made or broken to win: PPO, from reward, on levels that get harder.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.PPO
  init_args:
    env: lightning_rl/BabaRules-v0
    env_kwargs:
      tasks: [make_win, make_win, break_stop]
      spread: {curriculum: [1, 2, 3, 4, 6, 9, null], success: 0.7, episodes: 1000}
      max_steps: {curriculum: [20, 32, 50, 100], steps: [400000, 1000000, 4000000]}
    total_timesteps: 4096000
    n_envs: 256
    n_steps: 16
    batch_size: 256
    n_epochs: 1
    learning_rate: {start: 2.0e-3, end: 1.0e-4}
    gamma: 0.95
    gae_lambda: 0.8
    ent_coef: {start: 0.02, end: 0.005}
    max_grad_norm: 1.0
    policy:
      class_path: lightning_rl.tasks.baba.network.pointers.PointerPolicy
    evaluation:
      deterministic: false
      episodes: 1000
      validations: 0
      variants:
        make_win: {tasks: [make_win], split: held_out}
        break_stop: {tasks: [break_stop], split: held_out}
        break_stop_make_win: {tasks: [break_stop_make_win], split: held_out}
