# Emergent language with the source's own settings, and none of this library's additions.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.PPO
  init_args:
    env: lightning_rl.tasks.particles.parallel_env
    env_kwargs: {n_agents: 3}
    total_timesteps: 3.8e+7
    n_envs: 512
    n_steps: 25
    batch_size: 12800
    chunk_length: 25
    n_epochs: 10
    learning_rate: 7.0e-4
    gamma: 0.99
    gae_lambda: 0.95
    ent_coef: 0.01
    max_grad_norm: 0.5
    loss_weights:
      signalling: 0
    policy:
      class_path: lightning_rl.tasks.particles.network.ParticlePolicy
      init_args: {memory: gru, future: true, goal_head: false, net_arch: [128, 128, 128]}
    evaluation: {episodes: 2000, validation_episodes: 128, deterministic: false}
