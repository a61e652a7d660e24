# Emergent language among four agents with names and no colours, so that a message must say whom it is for.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.tasks.particles.informative.InformativePPO
  init_args:
    env: lightning_rl.tasks.particles.parallel_env
    env_kwargs: {n_agents: 4, vocabulary: 5, addressed: true, credit: mover}
    total_timesteps: 2400000
    insight_coef: 1.0
    n_envs: 128
    n_steps: 25
    batch_size: 800
    chunk_length: 25
    n_epochs: 2
    learning_rate: {start: 2.0e-3, end: 2.0e-4}
    gamma: 0.9
    gae_lambda: 0.7
    ent_coef: {start: 0.05, end: 0.003}
    max_grad_norm: 1.0
    loss_weights:
      signalling: {start: 1.0, end: 0.0, fraction: 0.02}
    policy:
      class_path: lightning_rl.tasks.particles.network.ParticlePolicy
      init_args: {memory: gru, width: 96}
    evaluation: {episodes: 2000, validation_episodes: 128, deterministic: false}
