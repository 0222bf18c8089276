"""Shows a solution."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from rlframe.arrays import Array
from rlframe.mdp.layout import Layout
from rlframe.mdp.model import FiniteMDP
from rlframe.mdp.solver import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_LABELLED_SIDE = 40
MAX_POINTS = 20_000


def shown_solution(mdp: FiniteMDP, solution: Solution, layout: Layout) -> tuple[Array, Array]:
    """The values and actions that mean something. The others are NaN and −1."""
    known = np.array(getattr(solution, "vouched", np.ones(mdp.num_states, bool)))
    known[list(layout.marks)] = False
    return np.where(known, solution.v, np.nan), np.where(known & ~mdp.terminal, solution.policy, -1)


def plot_solution(mdp: FiniteMDP, solution: Solution, layout: Layout | None = None) -> Figure:
    """A map of the values with the actions on it, or both against the state where there is no grid."""
    from matplotlib.figure import Figure

    layout, figure = layout or Layout(), Figure(figsize=(8, 6), layout="constrained")
    v, policy = shown_solution(mdp, solution, layout)
    if layout.grid is None:
        above, below = figure.subplots(2, sharex=True)
        states = np.arange(0, len(v), -(-len(v) // MAX_POINTS))
        acting = states[policy[states] >= 0]
        above.plot(states, v[states], ".")
        below.plot(acting, policy[acting], ".")
        above.set(ylabel="value")
        below.set(xlabel="state", ylabel="action")
        below.locator_params(integer=True)
        if layout.actions:
            below.set_yticks(range(len(layout.actions)), layout.actions)
        return figure
    (rows, columns), axes = layout.grid, figure.subplots()
    image = axes.imshow(v[: rows * columns].reshape(rows, columns), cmap="summer")
    figure.colorbar(image, label="value")
    axes.locator_params(integer=True)
    if max(rows, columns) <= MAX_LABELLED_SIDE:
        for state, action in enumerate(policy[: rows * columns]):
            label = layout.marks.get(state, layout.action(action) if action >= 0 else "")
            size = min(20, 160 / max(rows, columns))
            axes.text(state % columns, state // columns, label, ha="center", va="center", fontsize=size)
    return figure
