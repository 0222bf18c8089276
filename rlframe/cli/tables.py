"""A solution as text."""

from decimal import ROUND_CEILING, Context

import numpy as np

from rlframe.cli.solving import Solved
from rlframe.mdp import shown_solution
from rlframe.study.columns import aligned

MAX_SIDE = 25
MAX_LISTED = 20


def describe_solution(solved: Solved) -> str:
    summary, grid = solved.summary(), solved.layout.grid
    heading = f"{solved.title}: {summary['states']:,} states, {summary['actions']:,} actions, gamma {summary['gamma']}"
    body = _grids(solved, *grid) if grid and max(grid) <= MAX_SIDE else _listing(solved)
    outcome = "converged" if summary["converged"] else "NOT converged"
    rounded_up = float(Context(2, ROUND_CEILING).create_decimal(summary["error_bound"]))
    bound = f"{rounded_up:.2g}" if np.isfinite(rounded_up) else "none"
    scope = ", in the states that the policy reaches" if hasattr(solved.solution, "vouched") else ""
    value = solved.start_value
    start = "unknown: the env needs a true initial_state_distrib" if value is None else f"{value:z.6f}"
    ending = (
        f"{summary['solver']}: {outcome}, iterations {summary['iterations']:,}, error bound {bound}{scope}\n"
        f"start value {start}"
    )
    return "\n\n".join([heading, *([] if np.isnan(solved.solution.v).all() else body), ending])


def _grids(solved: Solved, rows: int, columns: int) -> list[str]:
    v, policy = shown_solution(solved.mdp, solved.solution, solved.layout)
    largest, marks = np.abs(np.nan_to_num(v)).max(), solved.layout.marks
    decimals = 3 if largest < 10 else 2 if largest < 100 else 0
    values = [marks.get(s, "-" if np.isnan(v[s]) else f"{v[s]:z.{decimals}f}") for s in range(len(policy))]
    actions = [marks.get(s, "-" if action < 0 else solved.layout.action(action)) for s, action in enumerate(policy)]
    return [
        f"{name}\n" + aligned([texts[at : at + columns] for at in range(0, rows * columns, columns)], ">" * columns)
        for name, texts in (("value", values), ("policy", actions))
    ]


def _listing(solved: Solved) -> list[str]:
    v, policy = shown_solution(solved.mdp, solved.solution, solved.layout)
    known, layout = np.flatnonzero(~np.isnan(v)), solved.layout
    listed = known if len(known) <= 2 * MAX_LISTED else known[:MAX_LISTED]
    rows = [(layout.state(s), f"{v[s]:z.6f}", "-" if policy[s] < 0 else layout.action(policy[s])) for s in listed]
    rest = f"\n... and {len(v) - len(listed):,} more states; --out FILE.npz saves all" if len(listed) < len(v) else ""
    return [aligned([("state", "value", "action"), *rows], ">>>") + rest]
