"""SAC or TD3 on HalfCheetah for 100,000 steps, in rlframe or in SBX, with the same settings.

    python tests/benchmarks/sbx_returns.py {rlframe,sbx} {sac,td3} [--seeds 0 1 2] [--width 256]

It prints the mean return of each seed's last policy over 20 episodes without exploration.
"""

import argparse
import tempfile
from statistics import mean

ENV, STEPS, WARMUP, LR, EPISODES = "HalfCheetah-v5", 100_000, 10_000, 1e-3, 20


def ours(algorithm, width, seed):
    import rlframe

    agent = {"name": algorithm, "lr": LR, "warmup_steps": WARMUP, "network": {"hidden": [width, width]}}
    with tempfile.TemporaryDirectory() as folder:
        config = {"env": ENV, "agent": agent, "steps": STEPS, "seed": seed, "out": folder, "eval": {"episodes": 0}}
        return rlframe.evaluate(rlframe.train(config, progress=False), episodes=EPISODES, seed=1000).mean_return


def theirs(algorithm, width, seed):
    import numpy as np
    import sbx
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.noise import NormalActionNoise

    options = {"learning_rate": LR, "learning_starts": WARMUP, "policy_kwargs": {"net_arch": [width, width]}}
    if algorithm == "td3":  # SBX's TD3 explores only if it is given noise. This is rlframe's default.
        options["action_noise"] = NormalActionNoise(np.zeros(6), np.full(6, 0.1))
    model = getattr(sbx, algorithm.upper())("MlpPolicy", ENV, seed=seed, **options).learn(STEPS)
    return evaluate_policy(model, make_vec_env(ENV, 1, seed=1000), EPISODES)[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("library", choices=["rlframe", "sbx"])
    parser.add_argument("algorithm", choices=["sac", "td3"])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    parser.add_argument("--width", type=int, default=256)
    options = parser.parse_args()
    returns = []
    for seed in options.seeds:
        returns.append((ours if options.library == "rlframe" else theirs)(options.algorithm, options.width, seed))
        print(f"{options.library} {options.algorithm} seed {seed}: {returns[-1]:.0f}", flush=True)
    print(f"mean {mean(returns):.0f}")
