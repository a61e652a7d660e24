# Baba Is You, where a rule must be made or broken to win: one agent imitates the planner on three tasks.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.tasks.baba.imitation.PlannerImitation
  init_args:
    env: lightning_rl/BabaRules-v0
    env_kwargs:
      tasks: [make_win, make_win, break_stop, make_you, make_you]  # the harder ones twice as often
    total_timesteps: 1331200
    n_envs: 128
    n_steps: 16
    batch_size: 32
    gradient_steps: 64
    learning_rate: {start: 2.0e-3, end: 2.0e-5}
    compile: false  # the reported figures are those of the plain step
    max_grad_norm: 1.0
    guidance: {start: 1.0, end: 0.8}
    evaluation:
      deterministic: false  # a greedy agent can pace between two plans
      episodes: 1000
      validation_episodes: 32
      variants:
        make_win: {tasks: [make_win], split: held_out}
        break_stop: {tasks: [break_stop], split: held_out}
        make_you: {tasks: [make_you], split: held_out}
        break_stop_make_win: {tasks: [break_stop_make_win], split: held_out}
