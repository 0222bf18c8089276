import hashlib
from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import gymnasium
from pydantic import model_validator

from rlframe import InputError, option
from rlframe.mdp import POMDP, FiniteMDP, Layout, Problem, load_model, model_of


class AnyModel(Problem):
    """Runs the model in a file, or that of another env."""

    shares_model = True

    mdp: str | None = option(None, "An .npz file that holds the model.")
    env: str | None = option(None, "The id of an env with a model, such as Taxi-v4.")
    kwargs: dict[str, Any] = option({}, "The kwargs of that env.")
    time_limit: int | None = option(None, "The most steps in an episode; by default, that env's limit.", ge=1)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.mdp is None) == (self.env is None):
            raise ValueError("needs either the kwarg mdp=FILE.npz or the kwarg env=ID")
        return self

    def sharing_key(self) -> Hashable | None:
        """A file may have been rewritten. A third party's env may draw its model, as does a lake without a map."""
        if (key := super().sharing_key()) is None:
            return None
        if self.mdp is not None:
            with suppress(OSError), Path(self.mdp).expanduser().open("rb") as file:  # Else loading says what is wrong.
                return key, hashlib.file_digest(file, "sha256").digest()
        elif spec := gymnasium.registry.get(str(self.env)):
            has_map = (spec.kwargs | self.kwargs).get("map_name", "") is not None
            if has_map and str(spec.entry_point).startswith("gymnasium.envs.toy_text."):
                return key, repr(spec)
        return None

    @cached_property
    def source(self) -> gymnasium.Env[Any, Any] | None:
        try:
            return None if self.env is None else gymnasium.make(self.env, **self.kwargs)
        except (gymnasium.error.Error, TypeError) as error:
            raise InputError(("env", f"{self.env} cannot be made: {error}")) from None

    def model(self) -> FiniteMDP | POMDP:
        return load_model(str(self.mdp)) if self.source is None else model_of(self.source)

    def layout(self) -> Layout:
        return Layout() if self.source is None else Layout.of(self.source)

    def step_limit(self) -> int | None:
        spec = self.source and self.source.spec
        return self.time_limit or (spec.max_episode_steps if spec else None)


make = AnyModel.make
