# Learns a model from random play, and a controller wholly in that model's dream.
env: {id: rlframe/Dodge-v0, num_envs: 50, vector: compiled}
agent:
  name: world_model
  population: 32
  episodes: 16
  generations: 120
  horizon: 50
  model:
    size: 12
    network: {name: mlp, hidden: [128, 64]}
    decoder: {hidden: [64, 128]}
    memory: {size: 32, horizon: 10, head: {hidden: [96]}}
    obs_std: 0.1
    lr: 0.004
    batch_size: 192
    sequence_length: 12
    warmup_steps: 50000
    train_every: null
    gradient_steps: 24000
    vae_share: 0.5
steps: 50000
eval: {every: 50000, episodes: 100}
