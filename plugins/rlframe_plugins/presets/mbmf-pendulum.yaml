# The planner of mpc-pendulum teaches the policy of trpo-pendulum, which takes over at step 4,024.
env: {id: Pendulum-v1, num_envs: 2}
agent:
  name: mbmf
  planner:
    method: cem
    horizon: 15
    hold: 3
    candidates: 40
    elites: 6
    model: {network: {hidden: [64, 64]}}
  base: {name: trpo, gamma: 0.9, rollout_steps: 512}
  planning_steps: 1000
  round_steps: 500
steps: 20_000
