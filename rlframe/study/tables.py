"""A sweep as tables: for the terminal and the report, as CSV, and as plain data.

The terminal's table and summary.csv hold no clock time, so they depend on the configs and seeds alone.
"""

import csv
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

from rlframe.study.columns import aligned
from rlframe.study.names import printable, written
from rlframe.study.results import LEADERS, Comparison, Sweep, SweepRun, Variant
from rlframe.study.statistics import CONFIDENCE, MIN_SEEDS

INTERVAL = f"{CONFIDENCE:.0%} interval"
LISTED_FAILURES = 10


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
    header = [*(keys or ["agent"]), "seeds", "IQM", INTERVAL, *([f"reached {goal}"] if units else [])]
    header += [f"{word} to {goal}" for word in units.values()]
    rows = [
        [
            *([written(value) for value in one.overrides.values()] or [one.label]),
            f"{len(one.scores)}/{len(one.runs)}",
            number(one.iqm),
            f"[{number(one.estimate.low)}, {number(one.estimate.high)}]" if one.scores else "-",
            *([f"{one.reached}/{len(one.runs)}"] if units else []),
            *(number(one.to_threshold(unit)) for unit in units),
            *[one.caveat] * noted,
        ]
        for one in variants
    ]
    return Table(header + ["note"] * noted, rows, ("<" * len(keys) or "<").ljust(len(header), ">") + "<" * noted)


def comparisons_in(sweep: Sweep, env: str) -> list[Comparison]:
    return [pair for pair in sweep.comparisons if pair.one.plan.env == env]


def comparison_table(pairs: Sequence[Comparison]) -> Table:
    rows = [
        [
            pair.one.label,
            pair.other.label,
            f"{pair.chance.value:.2f}",
            f"[{pair.chance.low:.2f}, {pair.chance.high:.2f}]",
            f"{pair.p_value:.2g}",
            pair.verdict,
        ]
        for pair in pairs
    ]
    return Table(["A", "B", "P(A beats B)", INTERVAL, "p", "verdict"], rows, "<<>>><")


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
    if any(0 < len(variant.scores) < MIN_SEEDS for variant in sweep.variants):
        lines.append(f"Too few seeds to tell: with fewer than {MIN_SEEDS}, an interval is much too narrow.")
    return lines


def leaders_note(variants: Sequence[Variant]) -> str:
    return f"Only the best {LEADERS} of {len(variants):,} variants are compared." if len(variants) > LEADERS else ""


def terminal_table(sweep: Sweep) -> str:
    blocks = []
    for env, variants in sweep.by_env.items():
        scores = _aligned(score_table(variants, seconds=False))
        blocks += [f"{printable(env)}: final evaluation return\n{scores}"]
        blocks += [_aligned(comparison_table(comparisons_in(sweep, env))), leaders_note(variants)]
    failures = failure_table(sweep)
    blocks.append(_aligned(failures._replace(rows=failures.rows[:LISTED_FAILURES])))
    if len(failures.rows) > LISTED_FAILURES:
        blocks[-1] += f"\n... and {len(failures.rows) - LISTED_FAILURES:,} more, listed in the report"
    return "\n\n".join(filter(None, [*blocks, "\n".join(warnings(sweep))]))


def _aligned(table: Table) -> str:
    return aligned([table.header, *table.rows], table.align) if table.rows else ""


def _variant_record(variant: Variant) -> dict[str, Any]:
    return {
        "env": variant.plan.env,
        "seeds": len(variant.runs),
        **{status: variant.count(status) for status in ("finished", "failed", "unfinished")},
        "iqm": variant.iqm,
        "low": variant.estimate.low,
        "high": variant.estimate.high,
        "threshold": variant.plan.threshold,
        "reached": variant.reached,
        "steps_to_threshold": variant.to_threshold("step"),
        "note": variant.caveat,
    }


def _run_record(run: SweepRun) -> dict[str, Any]:
    fields = {name: getattr(run, name) for name in ("seed", "status", "score", "steps", "seconds")}
    arrival = {"steps_to_threshold": run.to_threshold("step"), "seconds_to_threshold": run.to_threshold("seconds")}
    return fields | arrival | {"error": run.error, "run": f"{run.path.parent.name}/{run.path.name}"}


def summary(sweep: Sweep) -> dict[str, Any]:
    """What ``--json`` prints. ``comparisons`` and ``runs`` name a variant by its place in ``variants``."""
    place = {variant: index for index, variant in enumerate(sweep.variants)}
    return {
        "sweep": str(sweep.path),
        "report": str(sweep.report),
        "variants": [
            {"overrides": one.overrides, "interval": one.interval, "scores": one.scores} | _variant_record(one)
            for one in sweep.variants
        ],
        "comparisons": [
            {
                "variants": [place[pair.one], place[pair.other]],
                "probability": pair.chance.value,
                "interval": pair.chance[1:],
                "p_value": pair.p_value,
                "verdict": pair.verdict,
            }
            for pair in sweep.comparisons
        ],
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
    """A spreadsheet would take such text for a formula."""
    if not isinstance(cell, str):
        return cell
    return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + printable(cell)
