# Needs the atari extra. For another game add, say, env.id=ALE/Breakout-v5.
# It learns from rewards that are clipped to ±1. The returns that it reports are the game's score.
env:
  id: ALE/Pong-v5
  kwargs: {frameskip: 1}  # AtariPreprocessing skips the frames.
  wrappers:
    - AtariPreprocessing
    - {name: ClipReward, min_reward: -1, max_reward: 1}
    - {name: FrameStackObservation, stack_size: 4}
agent:
  name: dqn
  network: cnn
  lr: 1e-4
  batch_size: 32
  buffer: {capacity: 100_000}
  warmup_steps: 100_000
  target_every: 1000
  epsilon: {start: 1, end: 0.01, fraction: 0.1}
steps: 10_000_000
eval: {max_steps: 27_000}
log_every: 10_000
