"""From the settings of ``rlframe solve`` to a solution and its files."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import ValidationInfo, field_validator, model_validator

from rlframe.errors import InputError, RunError
from rlframe.interfaces.solver import Solution, Solver
from rlframe.mdp import DEFAULT_SOLVER, POMDP, FiniteMDP, Layout, load_model, model_of, solve
from rlframe.paths import user_path
from rlframe.run.config import EnvConfig
from rlframe.run.factory import EnvFactory
from rlframe.run.files import atomic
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
