"""The return that an off-policy preset reaches: the last policy of each seed, over 100 episodes.

python tests/benchmarks/off_policy_returns.py PRESET [key=value ...] [--seeds 0 1 2 3 4]
"""

import argparse
import tempfile
from statistics import mean

import rlframe


def final_return(preset, overrides, seed):
    with tempfile.TemporaryDirectory() as folder:
        fixed = [f"seed={seed}", f"out={folder}", "threads=1", "eval.every=0", "eval.episodes=0"]
        run = rlframe.train(preset, fixed + overrides, progress=False)
        # The same starting states for every seed and preset.
        result = rlframe.evaluate(run, episodes=100, seed=1000).mean_return
        curve = [round(row["return"]) for row in run.metrics if row.get("return") is not None]
    print(f"{preset} seed {seed}: {result:.1f} after {run.seconds:.0f} s; in training {curve[:: len(curve) // 10 + 1]}")
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("preset")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    options = parser.parse_args()
    returns = [final_return(options.preset, options.overrides, seed) for seed in options.seeds]
    print(f"mean {mean(returns):.1f}")
