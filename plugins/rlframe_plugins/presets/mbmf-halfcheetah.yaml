# A small budget, and a far smaller search than the paper's. TRPO takes over at step 32,000. Needs the mujoco extra.
env: {id: HalfCheetah-v5, num_envs: 4}
agent:
  name: mbmf
  planner:
    method: cem
    horizon: 4
    candidates: 128
    elites: 8
    model: {warmup_steps: 2000, train_every: 2000, gradient_steps: 2000}
  base: {name: trpo, rollout_steps: 500}
  planning_steps: 10_000
  dagger_rounds: 8
  round_steps: 2500
  gradient_steps: 3000
  log_std: -1.5
steps: 50_000
