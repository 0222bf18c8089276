"""The steps after which a preset's evaluation first reaches a return, or the return of its last policy.

python tests/benchmarks/planning_learning.py PRESET [key=value ...] [--reach RETURN] [--every 250] [--seeds 0 1 2 3 4]

With --reach a run stops there. A seed has the same evaluation episodes in every preset. Without it, the
run goes to its end, and the saved policy plays 100 new episodes.
"""

import argparse
import tempfile
from statistics import mean

import rlframe


class StopAt:
    def __init__(self, wanted):
        self.wanted, self.curve = wanted, []

    @rlframe.hookimpl
    def rlframe_evaluation(self, training, evaluation):
        self.curve.append(round(evaluation.mean_return))
        if self.wanted is not None and evaluation.mean_return >= self.wanted:
            training.finish()


def result(options, seed):
    stop = StopAt(options.reach)
    with tempfile.TemporaryDirectory() as folder:
        fixed = [f"seed={seed}", f"out={folder}", "threads=1", f"eval.every={options.every}"]
        run = rlframe.train(options.preset, fixed + options.overrides, hooks=[stop], progress=False)
        if options.reach is None:
            played = rlframe.evaluate(run, episodes=100, seed=1000)
            figure, words = played.mean_return, f"{played}, of {mean(played.lengths):g} steps"
        else:
            figure = run.steps if run.evaluation.mean_return >= options.reach else float("inf")
            words = f"{figure} steps"
    print(f"{options.preset} seed {seed}: {words}; evaluations {stop.curve}", flush=True)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("preset")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--reach", type=float)
    parser.add_argument("--every", type=int, default=250, help="steps between evaluations")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    options = parser.parse_args()
    print(f"mean {mean(result(options, seed) for seed in options.seeds):.1f}")
