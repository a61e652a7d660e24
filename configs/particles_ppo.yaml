# Emergent language, unaided: feed-forward PPO with a central critic.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.PPO
  init_args:
    env: lightning_rl.tasks.particles.parallel_env
    env_kwargs: {n_agents: 3}
    total_timesteps: 4000000
    n_envs: 128
    n_steps: 25
    batch_size: 800
    n_epochs: 2
    learning_rate: {start: 2.0e-3, end: 5.0e-5}
    gamma: 0.9
    gae_lambda: 0.7
    ent_coef: {start: 0.05, end: 0.003, fraction: 0.8}  # silence is found only by trying it
    max_grad_norm: 1.0
    loss_weights:
      signalling: {start: 0.2, end: 0.0, fraction: 0.15}
    policy:
      class_path: lightning_rl.tasks.particles.network.ParticlePolicy
      init_args: {goal_head: false, pointer: true, told_topic: false}
    evaluation: {episodes: 2000, validation_episodes: 128, deterministic: false}
