"""The final evaluation return of configs or presets, for several seeds.

python tests/benchmarks/on_policy_learning.py "env=CartPole-v1 agent=vpg" trpo-pendulum --seeds 0 1 2 3 4
"""

import argparse
import tempfile

import rlframe
from rlframe.cli.common import split_arguments


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="+", metavar="RUN", help="What would follow `rlframe train`, in quotes.")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    options = parser.parse_args()
    for arguments in options.runs:
        config, overrides = split_arguments(arguments.split())
        for seed in options.seeds:
            with tempfile.TemporaryDirectory() as folder:
                fixed = ["eval.every=0", f"seed={seed}", f"out={folder}"]
                run = rlframe.train(config, [*overrides, *fixed], progress=False)
                returns = [row["return"] for row in run.metrics if "return" in row]
            fifths = " ".join(f"{returns[(len(returns) - 1) * k // 5]:.0f}" for k in range(1, 6))
            result = f"{run.evaluation.mean_return:.1f} in {run.seconds:.0f} s (training: {fifths})"
            print(f"{arguments}, seed {seed}: {result}", flush=True)


if __name__ == "__main__":
    main()
