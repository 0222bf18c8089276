"""From the settings of ``rlframe solve`` to a solution and its files."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import ValidationInfo, field_validator, model_validator

from rlframe.errors import InputError, RunError
from rlframe.machine import user_path
from rlframe.mdp import DEFAULT_SOLVER, POMDP, FiniteMDP, Layout, load_model, model_of, shown_solution, solve
from rlframe.mdp.solver import Solution, Solver
from rlframe.run.config import EnvConfig
from rlframe.run.factory import EnvFactory
from rlframe.run.files import atomic
from rlframe.study.names import aligned
from rlframe.wiring.spec import Spec, option, validate

BELIEF_DECIMALS = 14
_SUFFIXES = {"out": (".npz",), "plot": (".png", ".svg", ".pdf")}


class ModelConfig(Spec):
    """What the commands that work on a model share."""

    env: EnvConfig | None = option(None, "An env with a model.")
    mdp: str | None = option(None, "An .npz file with a model, in place of an env.")
    plot: str | None = option(None, "Where to save a picture of the result.")

    @field_validator("out", "plot", check_fields=False)
    @classmethod
    def _can_be_written(cls, path: str | None, info: ValidationInfo) -> str | None:
        if path is None:
            return None
        file, suffixes = user_path(path), _SUFFIXES[str(info.field_name)]
        if file.suffix.lower() not in suffixes or os.path.isdir(file):  # noqa: PTH112 - is_dir raises on long text.
            raise ValueError(f"should be a file that ends in {' or '.join(suffixes)}, not {path!r:.80}")
        if not os.path.isdir(file.parent):  # noqa: PTH112
            raise ValueError(f"there is no folder {file.parent}")
        return str(file)

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if (self.env is None) == (self.mdp is None):
            raise InputError("give either env=ID, such as env=FrozenLake-v1, or mdp=FILE.npz")
        return self


class SolveConfig(ModelConfig):
    solver: Solver = option(DEFAULT_SOLVER, "The exact method.")
    gamma: float = option(0.99, "The discount.", ge=0, le=1)
    out: str | None = option(None, "Where to save the solution.")

    @model_validator(mode="after")
    def _keeps_the_model(self) -> Self:
        if self.mdp and self.out and user_path(self.mdp).resolve() == Path(self.out).resolve():
            raise InputError(("out", "would overwrite the model"))
        return self

    def updated(self, values: Mapping[str, Any]) -> SolveConfig:
        return validate(SolveConfig, {**vars(self), **values})


@dataclass(frozen=True)
class Solved:
    config: SolveConfig
    mdp: FiniteMDP
    layout: Layout
    solution: Solution
    seconds: float

    @property
    def title(self) -> str:
        return str(self.config.env.id if self.config.env else self.config.mdp)

    @property
    def start_value(self) -> float | None:
        if not self.mdp.has_start:
            return None
        starts = self.mdp.start > 0
        return float(self.mdp.start[starts] @ self.solution.v[starts])

    def summary(self) -> dict[str, Any]:
        return {
            "start_value": self.start_value,
            "error_bound": float(self.solution.error_bound),
            "converged": bool(self.solution.converged),
            "iterations": int(self.solution.iterations),
            "solver": self.config.solver.to_config()["name"],
            "gamma": self.config.gamma,
            "states": self.mdp.num_states,
            "actions": self.mdp.num_actions,
            "seconds": self.seconds,
        }

    def write_files(self) -> None:
        if self.config.out:
            with atomic(Path(self.config.out)) as partial, partial.open("wb") as file:
                np.savez(file, gamma=self.config.gamma, **vars(self.solution))
        if self.config.plot:
            from rlframe.mdp import plot_solution

            figure = plot_solution(self.mdp, self.solution, self.layout)
            figure.suptitle(f"{self.title}, γ = {self.config.gamma:g}", parse_math=False)
            with atomic(Path(self.config.plot)) as partial:
                figure.savefig(partial, dpi=150)

    def require_convergence(self) -> None:
        if not self.solution.converged:
            raise RunError("the solver did not converge, so these are not the optimal values")


def solve_config(config: SolveConfig) -> Solved:
    model, layout = read_model(config)
    mdp, merging = model, 0.0
    if isinstance(mdp, POMDP):
        # Merging moves a belief by less than `moved`, and V* has a slope of at most max |r| / (1−γ) in it.
        moved = 2 * mdp.mdp.num_states * 10.0**-BELIEF_DECIMALS
        merging = moved * mdp.mdp.max_reward / (1 - config.gamma) ** 2 if config.gamma < 1 else np.inf
        mdp, beliefs = mdp.belief_mdp(decimals=BELIEF_DECIMALS)
        labels = (np.array2string(belief, precision=4, floatmode="fixed", suppress_small=True) for belief in beliefs)
        layout = Layout(actions=layout.actions, states=tuple(labels))
    began = time.perf_counter()
    solution = solve(mdp, config.solver, config.gamma)
    if merging:
        solution = replace(solution, error_bound=solution.error_bound + merging)
    return Solved(config, mdp, layout, solution, time.perf_counter() - began)


def read_model(config: ModelConfig) -> tuple[FiniteMDP | POMDP, Layout]:
    if config.env is None:
        return load_model(str(config.mdp)), Layout()
    with closing(EnvFactory(config.env)()) as env:
        try:
            return model_of(env), Layout.of(env)
        except InputError as error:
            raise InputError(*error.under("env")) from None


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
