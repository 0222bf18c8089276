"""The return that presets or configs reach, seed by seed.

    python tests/benchmarks/returns.py trpo-pendulum "env=CartPole-v1 agent=vpg" --seeds 0 1 2 3 4

The last policy plays without exploration, from starting states that are the same for every seed and agent.
With --best a run keeps its periodic evaluations, and the highest of them is shown too.
"""

import argparse
import tempfile
from statistics import mean, stdev

import rlframe
from rlframe.cli.common import split_arguments

EVALUATION_SEED = 1000


def measure(arguments, seed, options):
    config, overrides = split_arguments(arguments.split())
    with tempfile.TemporaryDirectory() as folder:
        fixed = [f"seed={seed}", f"out={folder}", "threads=1", *([] if options.best else ["eval.episodes=0"])]
        run = rlframe.train(config, overrides + fixed, progress=False)
        result = {"last": rlframe.evaluate(run, options.episodes, seed=EVALUATION_SEED).mean_return}
        if options.best:
            result["best"] = max(column(run, "eval_return"))
        curve = column(run, "return")
    figures = ", ".join(f"{name} {value:.1f}" for name, value in result.items())
    fifths = " ".join(f"{curve[(len(curve) - 1) * k // 5]:.0f}" for k in range(1, 6) if curve)
    print(f"{arguments}, seed {seed}: {figures} (in training: {fifths})", flush=True)
    return result


def column(run, name):
    return [row[name] for row in run.metrics if name in row]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="+", metavar="RUN", help="What would follow `rlframe train`, in quotes.")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--episodes", type=int, default=100, help="How many the last policy plays.")
    parser.add_argument("--best", action="store_true")
    options = parser.parse_args()
    for arguments in options.runs:
        results = [measure(arguments, seed, options) for seed in options.seeds]
        if len(results) > 1:
            for name in results[0]:
                values = [result[name] for result in results]
                print(f"{arguments}, {name}: {mean(values):.1f} ± {stdev(values):.1f} over seeds", flush=True)


if __name__ == "__main__":
    main()
