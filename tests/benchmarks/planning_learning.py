"""The steps after which a preset's evaluation first reaches a return, or the return of its last policy.

python tests/benchmarks/planning_learning.py PRESET [key=value ...] [--reach RETURN] [--worst-from STEP]

With --reach alone a run stops there. A seed has the same evaluation episodes in every preset. Otherwise the
run goes to its end, and the saved policy plays new episodes. Each figure ends with its mean over the
seeds, and Student's 95% interval of that.
"""

import argparse
import math
import tempfile
from statistics import mean, stdev

from scipy.stats import t

import rlframe


class Curve:
    def __init__(self, stop_at):
        self.stop_at, self.returns = stop_at, {}

    @rlframe.hookimpl
    def rlframe_evaluation(self, training, evaluation):
        self.returns[training.step] = evaluation.mean_return
        if self.stop_at is not None and evaluation.mean_return >= self.stop_at:
            training.finish()


def result(options, seed):
    curve, figures = Curve(options.reach if options.worst_from is None else None), {}
    with tempfile.TemporaryDirectory() as folder:
        fixed = [f"seed={seed}", f"out={folder}", "threads=1", f"eval.every={options.every}"]
        run = rlframe.train(options.preset, fixed + options.overrides, hooks=[curve], progress=False)
        if options.reach is not None:
            figures["steps"] = min((step for step, x in curve.returns.items() if x >= options.reach), default=math.inf)
        if options.worst_from is not None:
            figures["worst evaluation"] = min(x for step, x in curve.returns.items() if step >= options.worst_from)
        if curve.stop_at is None:
            played = rlframe.evaluate(run, episodes=options.episodes, seed=1000)
            figures |= {"last return": played.mean_return, "last length": mean(played.lengths)}
    words = ", ".join(f"{name} {figure:.1f}" for name, figure in figures.items())
    print(f"{options.preset} seed {seed}: {words}; evaluations {[*map(round, curve.returns.values())]}", flush=True)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("preset")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--reach", type=float)
    parser.add_argument("--worst-from", type=int, help="also give the lowest evaluation from this step on")
    parser.add_argument("--every", type=int, default=250, help="steps between evaluations")
    parser.add_argument("--episodes", type=int, default=100, help="that the last policy plays")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    options = parser.parse_args()
    results = [result(options, seed) for seed in options.seeds]
    for name in results[0]:
        figures = [each[name] for each in results]
        if math.inf in figures:
            print(f"{name}: {figures.count(math.inf)} of {len(figures)} runs ended first")
        elif len(figures) > 1:
            centre, half = mean(figures), t.ppf(0.975, len(figures) - 1) * stdev(figures) / math.sqrt(len(figures))
            print(f"{name}: {centre:.1f} ({centre - half:.1f} to {centre + half:.1f})")
