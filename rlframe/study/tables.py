"""A sweep as tables: for the terminal and the report, as CSV, and as plain data.

The terminal's table and summary.csv hold no clock time, so they depend on the configs and seeds alone.
"""

import csv
import io
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rlframe.run.metrics import as_text
from rlframe.study.names import aligned, printable, written
from rlframe.study.results import LEADERS, MEASURES, Comparison, Measure, Sweep, SweepRun, Variant
from rlframe.study.statistics import CONFIDENCE, INTERVAL_SEEDS, Estimate

INTERVAL = f"{CONFIDENCE:.0%} interval"
LISTED_FAILURES = 10
TITLES: dict[Measure, str] = {"score": "final score", "area": "area under the curve"}


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    align: str
    """``<`` or ``>`` for each column."""


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:z,.0f}" if abs(value) >= 1000 else f"{value:z.4g}"


def score_table(variants: Sequence[Variant], *, seconds: bool) -> Table:
    """For the variants of one env."""
    thresholds = {variant.plan.threshold for variant in variants}
    goal = number(*thresholds) if len(thresholds) == 1 else "target"
    units = {} if thresholds == {None} else {"step": "steps"} | ({"seconds": "seconds"} if seconds else {})
    noted = any(variant.caveat for variant in variants)
    keys = [printable(key) for key in variants[0].overrides]
    ranges = not any(variant.interval for variant in variants)
    spread = "range" if ranges else INTERVAL
    header = [*(keys or ["agent"]), "seeds", "IQM", spread, "area", spread, *([f"reached {goal}"] if units else [])]
    header += [f"{word} to {goal}" for word in units.values()]
    rows = [
        [
            *([written(value) for value in one.overrides.values()] or [one.label]),
            f"{len(one.scores)}/{len(one.runs)}",
            *(cell for measure in MEASURES for cell in _measure_cells(one, measure, ranges=ranges)),
            *([f"{one.reached}/{len(one.runs)}"] if units else []),
            *(number(one.to_threshold(unit)) for unit in units),
            *[one.caveat] * noted,
        ]
        for one in variants
    ]
    return Table(header + ["note"] * noted, rows, ("<" * len(keys) or "<").ljust(len(header), ">") + "<" * noted)


def _measure_cells(variant: Variant, measure: Measure, *, ranges: bool) -> list[str]:
    values, estimate = variant.values(measure), variant.estimates[measure]
    spread = f"{number(min(values))} to {number(max(values))}" if ranges and values else _interval(estimate, number)
    return [number(estimate.value), spread]


def _interval(estimate: Estimate, show: Callable[[float], str]) -> str:
    return "-" if estimate.low is None else f"[{show(estimate.low)}, {show(estimate.high)}]"


def comparisons_in(sweep: Sweep, env: str, measure: Measure) -> list[Comparison]:
    pairs = sweep.comparisons if measure == "score" else sweep.area_comparisons
    return [pair for pair in pairs if pair.one.plan.env == env]


def comparison_table(sweep: Sweep, env: str, measure: Measure) -> Table:
    pairs = comparisons_in(sweep, env, measure)
    intervals = any(pair.chance.low is not None for pair in pairs)
    rows = [
        [
            pair.one.label,
            pair.other.label,
            f"{pair.chance.value:.2f}",
            *[_interval(pair.chance, "{:.2f}".format)] * intervals,
            f"{pair.p_value:.2g}",
            pair.verdict,
        ]
        for pair in pairs
    ]
    header = ["A", "B", "P(A beats B)", *[INTERVAL] * intervals, "p", f"verdict on the {TITLES[measure]}"]
    return Table(header, rows, f"<<>{'>' * intervals}><")


def failure_table(sweep: Sweep) -> Table:
    failed = [(variant, run) for variant in sweep.variants for run in variant.runs if run.status == "failed"]
    rows = [[variant.label, str(run.seed), printable(run.error or "")] for variant, run in failed]
    return Table(["failed run", "seed", "error"], rows, "<><")


def warnings(sweep: Sweep) -> list[str]:
    lines = []
    for status, words in ("failed", "failed"), ("unfinished", "have not finished"):
        if count := sum(run.status == status for run in sweep.runs):
            lines.append(
                f"{count} of {len(sweep.runs)} runs {words}. The scores of the marked variants cover only their "
                "finished runs, and may flatter them."
            )
    if count := sum(run.is_repeat and run.status == "unfinished" for run in sweep.runs):
        lines.append(f"{count} of them no longer have the sweep's settings or code. Its command trains them again.")
    if any(len(variant.runs) < sweep.seeds_needed for variant in sweep.variants):
        lines.append(f"Too few seeds to tell: a verdict among these variants takes {sweep.seeds_needed}.")
    return lines


def interval_note(sweep: Sweep) -> str:
    if all(variant.interval or not variant.scores for variant in sweep.variants):
        return ""
    return f"A {INTERVAL} takes {INTERVAL_SEEDS} seeds. A range is only the lowest and the highest run."


def leaders_note(variants: Sequence[Variant]) -> str:
    return f"Only the best {LEADERS} of {len(variants):,} variants are compared." if len(variants) > LEADERS else ""


def terminal_table(sweep: Sweep) -> str:
    blocks = []
    for env, variants in sweep.by_env.items():
        scores = _aligned(score_table(variants, seconds=False))
        blocks += [f"{printable(env)}: final evaluation return, and its mean over the training (area)\n{scores}"]
        blocks += [_aligned(comparison_table(sweep, env, measure)) for measure in MEASURES]
        blocks.append(leaders_note(variants))
    failures = failure_table(sweep)
    blocks.append(_aligned(failures._replace(rows=failures.rows[:LISTED_FAILURES])))
    if len(failures.rows) > LISTED_FAILURES:
        blocks[-1] += f"\n... and {len(failures.rows) - LISTED_FAILURES:,} more, listed in the report"
    return "\n\n".join(filter(None, [*blocks, interval_note(sweep), "\n".join(warnings(sweep))]))


def _aligned(table: Table) -> str:
    return aligned([table.header, *table.rows], table.align) if table.rows else ""


def _variant_record(variant: Variant) -> dict[str, Any]:
    return {
        "env": variant.plan.env,
        "seeds": len(variant.runs),
        **{status: variant.count(status) for status in ("finished", "failed", "unfinished")},
        **dict(zip(("iqm", "low", "high"), variant.estimates["score"], strict=True)),
        **dict(zip(("area", "area_low", "area_high"), variant.estimates["area"], strict=True)),
        "threshold": variant.plan.threshold,
        "reached": variant.reached,
        "steps_to_threshold": variant.to_threshold("step"),
        "note": variant.caveat,
    }


def _run_record(run: SweepRun) -> dict[str, Any]:
    fields = {name: getattr(run, name) for name in ("seed", "status", "score", "area", "steps", "seconds")}
    arrival = {"steps_to_threshold": run.to_threshold("step"), "seconds_to_threshold": run.to_threshold("seconds")}
    return fields | arrival | {"error": run.error, "run": f"{run.path.parent.name}/{run.path.name}"}


def summary(sweep: Sweep) -> dict[str, Any]:
    """What ``--json`` prints. Comparisons and runs name a variant by its place in ``variants``."""
    place = {variant: index for index, variant in enumerate(sweep.variants)}

    def compared(pair: Comparison) -> dict[str, Any]:
        return {
            "variants": [place[pair.one], place[pair.other]],
            "probability": pair.chance.value,
            "interval": None if pair.chance.low is None else pair.chance[1:],
            "p_value": pair.p_value,
            "verdict": pair.verdict,
        }

    return {
        "sweep": str(sweep.path),
        "report": str(sweep.report),
        "variants": [
            {"overrides": one.overrides, "interval": one.interval, "scores": one.scores} | _variant_record(one)
            for one in sweep.variants
        ],
        "comparisons": list(map(compared, sweep.comparisons)),
        "area_comparisons": list(map(compared, sweep.area_comparisons)),
        "seeds_needed": sweep.seeds_needed,
        "runs": [{"variant": place[one]} | _run_record(run) for one in sweep.variants for run in one.runs],
    }


def summary_csv(sweep: Sweep) -> str:
    return _csv([_with_overrides(variant, _variant_record(variant)) for variant in sweep.variants])


def runs_csv(sweep: Sweep) -> str:
    return _csv([_with_overrides(variant, _run_record(run)) for variant in sweep.variants for run in variant.runs])


def _with_overrides(variant: Variant, record: dict[str, Any]) -> dict[str, Any]:
    """A swept key that is also a column's name, such as ``steps``, becomes ``config.steps``."""
    values = {key: one if type(one) in (int, float) else written(one) for key, one in variant.overrides.items()}
    return {f"config.{key}" if key in record else key: value for key, value in values.items()} | record


def _csv(records: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    rows = [list(records[0]), *(list(record.values()) for record in records)]
    csv.writer(text, lineterminator="\n").writerows([_inert(cell) for cell in row] for row in rows)
    return text.getvalue()


def _inert(cell: Any) -> Any:
    return as_text(printable(cell)) if isinstance(cell, str) else cell
