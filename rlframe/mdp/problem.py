"""A model with settings, from which Gymnasium makes single and vector envs."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

from rlframe.mdp.env import ModelEnv, ModelVectorEnv
from rlframe.mdp.layout import Layout
from rlframe.mdp.simulation import Model
from rlframe.wiring.documents import plain
from rlframe.wiring.spec import Spec, validate


class Problem(Spec):
    """Its fields are the env's kwargs. Register ``make`` as both the entry point and the vector entry point."""

    @abstractmethod
    def model(self) -> Model: ...

    def layout(self) -> Layout:
        return Layout()

    def change(self) -> tuple[int, Model] | None:
        """After how many steps the model changes, and into what."""
        return None

    def step_limit(self) -> int | None:
        """A limit on episodes that depends on the settings. Give a fixed one at registration instead."""
        return None

    @classmethod
    def make(
        cls,
        num_envs: int | None = None,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **settings: Any,
    ) -> ModelEnv | ModelVectorEnv:
        problem = validate(cls, plain(settings))
        model, limits = problem.model(), (problem.step_limit(), max_episode_steps)
        limit = min((steps for steps in limits if steps is not None), default=None)
        shared: dict[str, Any] = {"layout": problem.layout(), "time_limit": limit, "change": problem.change()}
        if num_envs is None:
            return ModelEnv(model, render_mode=render_mode, **shared)
        return ModelVectorEnv(model, num_envs, **shared)
