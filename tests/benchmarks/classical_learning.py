"""What the control agents' default settings reach, as the exact return of each greedy policy.

    python tests/benchmarks/classical_learning.py [AGENT ...] [--env ID] [--runs 20] [--envs 1]

They learn on the env's model, with the env's masks and time limit. With one env each, the runs are independent
learners side by side. With more, they are seeds 0, 1, 2... in turn, and the budget is summed over the envs.
"""

import argparse
import tempfile

import gymnasium
import numpy as np

import rlframe
from rlframe.mdp import ModelVectorEnv, follow

AGENTS = ["q_learning", "sarsa", "expected_sarsa", "double_q", "dyna_q", "linear_sarsa", "mc_control"]
ENOUGH = {"Taxi-v4": 0.95 * 7.93, "FrozenLake-v1": 0.95 * 0.744190, "CliffWalking-v1": -30}


def budget(agent, env_id):
    return 60_000 if env_id == "CliffWalking-v1" else 1_000_000 if agent == "mc_control" else 200_000


def masked_model(env):
    mdp = rlframe.FiniteMDP.from_env(env)
    if not hasattr(env.unwrapped, "action_mask"):
        return mdp
    allowed = mdp.allowed.copy()
    allowed[:-1] = list(map(env.unwrapped.action_mask, range(len(allowed) - 1)))
    return rlframe.FiniteMDP(mdp.transitions, mdp.rewards, start=mdp.start, allowed=allowed)


def exact_returns(agent, env_id, envs, independent, seed):
    runs = envs if independent else 1
    env, steps = gymnasium.make(env_id), budget(agent, env_id) * runs
    mdp, limit = masked_model(env), env.spec.max_episode_steps
    config = {"agent": {"name": agent, "independent": independent}, "steps": steps, "log_every": steps, "seed": seed}
    with tempfile.TemporaryDirectory() as out:
        config |= {"out": out, "eval": {"episodes": 0}}
        run = rlframe.train(config, env=lambda: ModelVectorEnv(mdp, envs, time_limit=limit), progress=False)
        learned = rlframe.load_policy(run).agent
    q = (learned.weights if agent == "linear_sarsa" else learned.q).reshape(runs, *mdp.allowed.shape)
    for policy in np.where(mdp.allowed, q, -np.inf).argmax(axis=2):
        (chain, rewards), values = follow(mdp, policy), np.zeros(mdp.num_states)
        for _ in range(limit or 200):
            values = rewards + chain @ values
        yield mdp.start @ values


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("agents", nargs="*", metavar="AGENT", default=AGENTS)
    parser.add_argument("--env", choices=ENOUGH)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--envs", type=int, default=1)
    options = parser.parse_args()
    for agent in options.agents:
        for env_id in [options.env] if options.env else ENOUGH:
            in_turn = [(options.envs, False, seed) for seed in range(options.runs)]
            jobs = in_turn if options.envs > 1 else [(options.runs, True, 0)]
            returns = np.array([value for job in jobs for value in exact_returns(agent, env_id, *job)])
            reached = f"{(returns >= ENOUGH[env_id]).sum()} of {len(returns)} reach {ENOUGH[env_id]:.3f}"
            summary = f"mean {returns.mean():.3f}, worst {returns.min():.3f}, {reached}"
            print(f"{agent:15} {env_id:16} {budget(agent, env_id):9,} steps: {summary}", flush=True)


if __name__ == "__main__":
    main()
