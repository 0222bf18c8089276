"""Simulated sweeps: how often a verdict is false, how often a true difference gets one, and what intervals cover."""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from simulated_scores import (
    ERRATIC_AND_STEADY,
    NULLS,
    SHAPES,
    chance_coverage,
    false_alarms,
    iqm_coverage,
    normal,
    power,
    two_peaks,
)

SEEDS = 3, 5, 10, 20


def table(title, rows):
    print(f"\n| {title} | " + " | ".join(f"{seeds} seeds" for seeds in SEEDS) + " |\n|---" + "|---" * len(SEEDS) + "|")
    for name, figure in rows.items():
        cells = (figure(seeds) for seeds in SEEDS)
        print(f"| {name} | " + " | ".join("none" if one is None else f"{one:.1%}" for one in cells) + " |", flush=True)


def alarms(trials):
    for title, cases in {"False alarms": NULLS, "Erratic against steady": ERRATIC_AND_STEADY}.items():
        table(title, {name: lambda n, v=one: false_alarms(v, n, trials) for name, one in cases.items()})


def powers(trials):
    gaps = {f"Normal, {gap}σ apart": (normal(gap), normal(0)) for gap in (1, 2, 3, 5)}
    gaps |= {
        f"Two peaks, {a:.0%} solve against {b:.0%}": (two_peaks(a), two_peaks(b))
        for a, b in [(0.8, 0.2), (0.9, 0), (1, 0)]
    }
    for others in 1, 4:
        rows = {name: lambda n, v=[a] + [b] * others: power(v, n, trials) for name, (a, b) in gaps.items()}
        if others > 1:
            erratic = [two_peaks(1), two_peaks(0)] + [two_peaks(0.5)] * (others - 1)
            rows["Two peaks, 100% solve against 0%, beside 3 that solve 50%"] = partial(power, erratic, trials=trials)
        table(f"Power, {others + 1} variants", rows)


def student(scores):
    """Tukey and McLaughlin's t interval for a trimmed mean."""
    count, ordered = scores.shape[-1], np.sort(scores)
    middle = ordered[:, count // 4 : count - count // 4]
    kept, winsorised = middle.shape[-1], ordered.clip(middle[:, :1], middle[:, -1:])
    error = winsorised.std(-1) * np.sqrt(count / (kept * (kept - 1)))
    return tuple(middle.mean(-1) + sign * stats.t.ppf(0.975, kept - 1) * error for sign in (-1, 1))


def coverage(trials):
    table("IQM", {name: lambda n, s=one: iqm_coverage(s, n, trials) for name, one in SHAPES.items()})
    pairs = {
        "Normal, equal": (normal(0), normal(0)),
        "Normal, 2σ apart": (normal(2), normal(0)),
        "Two peaks, 80% solve against 20%": (two_peaks(0.8), two_peaks(0.2)),
        "Two peaks, 70% solve, against scores between the peaks": (two_peaks(0.7), normal(250)),
    }
    table("P(A beats B)", {name: lambda n, p=one: chance_coverage(*p, n, trials) for name, one in pairs.items()})
    for title, method in {"Student's t": student, "The range": lambda scores: (scores.min(-1), scores.max(-1))}.items():
        table(title, {name: lambda n, s=one, m=method: iqm_coverage(s, n, trials, m) for name, one in SHAPES.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["alarms", "powers", "coverage"])
    parser.add_argument("--trials", type=int, default=10_000)
    arguments = parser.parse_args()
    for part in arguments.parts:
        globals()[part](arguments.trials)
