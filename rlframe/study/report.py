"""The report: one HTML file with no script, which loads nothing."""

import base64
import io
from collections.abc import Iterable, Iterator
from html import escape

from rlframe.run.files import write_text
from rlframe.study import tables
from rlframe.study.figures import styled, sweep_figure
from rlframe.study.names import printable, shortened
from rlframe.study.results import MEASURES, Sweep
from rlframe.study.significance import LEVEL
from rlframe.study.statistics import INTERVAL_SEEDS
from rlframe.study.sweep_folder import RUNS, SUMMARY

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<h1>{title}</h1>
{body}
</body>
</html>
"""

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 920px; margin: 28px auto;
       padding: 0 20px; overflow-wrap: break-word }
h1 { font-size: 24px; margin: 0 }
h2 { font-size: 18px; margin: 32px 0 6px }
figure { margin: 16px 0 20px }
img { width: 100% }
.lead { color: #555; margin: 2px 0 0 }
figcaption, .method { font-size: 13px; color: #555 }
.warning { background: #fff4e0; border-left: 4px solid #e69f00; padding: 8px 12px }
.table { overflow-x: auto; margin: 18px 0 }
table { width: 100%; border-collapse: collapse; border-block: 1.5px solid #222; font-size: 14px;
        font-variant-numeric: tabular-nums }
th { border-bottom: 1px solid #222; font-weight: 600 }
th, td { padding: 4px 9px; text-align: left }
.number { text-align: right; white-space: nowrap }
@media print { figure, tr { break-inside: avoid } }
"""

_CAPTION = (
    "<b>(a, b)</b> Interquartile mean (IQM) over seeds, {bands}{threshold}. "
    "<b>(c, d)</b> One dot a run; the bar is the IQM{boxes}."
)
_WITH_INTERVALS = {"bands": f"with its {tables.INTERVAL} at each step", "boxes": f" and the box its {tables.INTERVAL}"}
_WITHOUT_INTERVALS = {"bands": "with a thin line for each run", "boxes": ""}
_METHOD = (
    "A run's score is the mean return of its last evaluation, without exploration. Its area is that under the curve "
    "of its evaluations, divided by the budget. The IQM is the mean after the lowest and the highest quarter are "
    f"dropped. Intervals assume no distribution, and take {INTERVAL_SEEDS} seeds; a range is only the lowest and the "
    "highest run. In P(A beats B) a tie counts half. p comes from two-sided Mann-Whitney tests, and is corrected for "
    f"all pairs of variants, both measures and all envs; a verdict needs p &lt; {LEVEL} and no missing run. "
    "Steps and seconds to a threshold are those of a run's first evaluation at or above it. The table has the median "
    "over all runs, and none where fewer than half got there. A run that ended early keeps its last value in a curve."
)


def write_report(sweep: Sweep) -> None:
    write_text(sweep.path / SUMMARY, tables.summary_csv(sweep))
    write_text(sweep.path / RUNS, tables.runs_csv(sweep))
    write_text(sweep.report, _PAGE.format(title=escape(_title(sweep)), style=_STYLE, body="\n".join(_body(sweep))))


def _title(sweep: Sweep) -> str:
    plans = [variant.plan for variant in sweep.variants]
    title = f"{_listed(plan.agent for plan in plans)} on {_listed(sweep.by_env)}"
    keys = [key for key in plans[0].overrides if key not in ("agent", "env", "env.id")]
    return f"{title}, by {_listed(keys)}" if keys else title


def _listed(values: Iterable[str]) -> str:
    return shortened(printable(", ".join(dict.fromkeys(values))), 80)


def _span(values: Iterable[int], noun: str) -> str:
    numbers = sorted(set(values))
    amount = f"{numbers[0]:,}" if len(numbers) == 1 else f"{numbers[0]:,} to {numbers[-1]:,}"
    return f"{amount} {noun}{'s' * (numbers[-1] > 1)}"


def _body(sweep: Sweep) -> Iterator[str]:
    plans = [variant.plan for variant in sweep.variants]
    yield (
        f'<p class="lead">{_span([len(plans)], "variant")} × {_span((len(plan.seeds) for plan in plans), "seed")}, '
        f"with a budget of {_span((plan.steps for plan in plans), 'step')} a run. "
        f"Each evaluation plays {_span((plan.episodes for plan in plans), 'episode')}.</p>"
    )
    yield from (f'<p class="warning">{escape(line)}</p>' for line in tables.warnings(sweep))
    for env, variants in sweep.by_env.items():
        if len(sweep.by_env) > 1:
            yield f"<h2>{escape(printable(env))}</h2>"
        if any(variant.scores for variant in variants):
            yield _figure(sweep, env)
        yield _table(tables.score_table(variants, seconds=True))
        yield from (_table(tables.comparison_table(sweep, env, measure)) for measure in MEASURES)
    yield _table(tables.failure_table(sweep))
    yield f'<p class="method"><b>Method.</b> {_METHOD}</p>'


def _figure(sweep: Sweep, env: str) -> str:
    """As an image, so that a browser can save it for a paper."""
    svg, variants = io.BytesIO(), sweep.by_env[env]
    with styled():
        sweep_figure(sweep, env).savefig(svg, format="svg", metadata={"Date": None})
    thresholds = {variant.plan.threshold for variant in variants}
    dashed = "; the dashed line is the threshold" if len(thresholds) == 1 and None not in thresholds else ""
    spreads = _WITH_INTERVALS if any(variant.interval for variant in variants) else _WITHOUT_INTERVALS
    return (
        f'<figure><img alt="Learning curves and final scores" src="data:image/svg+xml;base64,'
        f'{base64.b64encode(svg.getvalue()).decode()}">\n<figcaption>'
        f"{_CAPTION.format(threshold=dashed, **spreads)} {tables.leaders_note(variants)}"
        "</figcaption></figure>"
    )


def _table(table: tables.Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        kinds = (' class="number"' * (side == ">") for side in table.align)
        return (
            "<tr>"
            + "".join(f"<{tag}{k}>{escape(cell)}</{tag}>" for cell, k in zip(cells, kinds, strict=True))
            + "</tr>"
        )

    lines = "\n".join([row("th", table.header), *(row("td", cells) for cells in table.rows)])
    return f'<div class="table"><table>\n{lines}\n</table></div>' if table.rows else ""
