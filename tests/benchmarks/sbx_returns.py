"""The first 100,000 steps of the preset sac-halfcheetah or td3-halfcheetah, in rlframe or in SBX.

    python tests/benchmarks/sbx_returns.py {rlframe,sbx} {sac,td3} [--seeds 0 1 2]

It prints the mean return of each seed's last policy over 20 episodes without exploration.
"""

import argparse
import tempfile
from statistics import mean

STEPS, EPISODES = 100_000, 20


def ours(algorithm, seed):
    import rlframe

    with tempfile.TemporaryDirectory() as folder:
        overrides = [f"steps={STEPS}", f"seed={seed}", f"out={folder}", "threads=1", "eval.episodes=0"]
        run = rlframe.train(f"{algorithm}-halfcheetah", overrides, progress=False)
        return rlframe.evaluate(run, episodes=EPISODES, seed=1000).mean_return


def theirs(algorithm, seed):
    import numpy as np
    import sbx
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.noise import NormalActionNoise

    env = "HalfCheetah-v5"
    options = {"learning_rate": 3e-4, "learning_starts": 10_000, "policy_kwargs": {"net_arch": [256, 256]}}
    if algorithm == "td3":  # SBX's TD3 explores only if it is given noise. This is rlframe's default.
        options["action_noise"] = NormalActionNoise(np.zeros(6), np.full(6, 0.1))
    model = getattr(sbx, algorithm.upper())("MlpPolicy", env, seed=seed, **options).learn(STEPS)
    return evaluate_policy(model, make_vec_env(env, 1, seed=1000), EPISODES)[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("library", choices=["rlframe", "sbx"])
    parser.add_argument("algorithm", choices=["sac", "td3"])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    options = parser.parse_args()
    returns = []
    for seed in options.seeds:
        returns.append((ours if options.library == "rlframe" else theirs)(options.algorithm, seed))
        print(f"{options.library} {options.algorithm} seed {seed}: {returns[-1]:.0f}", flush=True)
    print(f"mean {mean(returns):.0f}")
