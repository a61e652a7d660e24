# DRRN on Machine of Death, with a GRU and a frozen MiniLM. Needs the transformers extra.
# Give --model.env_kwargs.checkout, a clone of github.com/jvking/text-games.
seed_everything: 0
trainer:
  accelerator: auto
  devices: 1
model:
  class_path: lightning_rl.DRRN
  init_args:
    env: lightning_rl/MachineOfDeath-v0
    total_timesteps: 409600
    n_envs: 64
    train_freq: 4
    gradient_steps: 2
    batch_size: 256
    sequence_length: 8
    burn_in: 4
    buffer_size: 200000
    target_update_interval: 2048
    n_steps: 3
    gamma: 0.97
    temperature: {start: 5.0, end: 0.05, fraction: 0.5}  # a loop shows its cost only to a nearly greedy player
    epsilon: {start: 0.2, end: 0.05}
    policy:
      init_args:
        net_arch: [64]
        memory: gru
        text: {pretrained: sentence-transformers/all-MiniLM-L6-v2, recognize: true}
    evaluation:
      deterministic: false
      episodes: 5000
      validation_episodes: 64
      variants:
        paraphrased: {paraphrase: true}
