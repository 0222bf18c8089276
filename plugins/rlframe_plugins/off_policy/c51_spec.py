from typing import Self

from pydantic import model_validator

from rlframe import Agent, Context, ExplorationSpec, InputError, QNetworkSpec, option


class C51(QNetworkSpec):
    """Q-learning of the whole distribution of returns, on a fixed grid (Bellemare et al., 2017)."""

    replayable = True

    exploration: ExplorationSpec = option("epsilon_greedy", "How it chooses while it explores.")
    atoms: int = option(51, "Points of the grid.", ge=2, le=1001)
    v_min: float = option(-100.0, "The lowest discounted return that can be told apart.", ge=-1e30, le=1e30)
    v_max: float = option(100.0, "The highest discounted return that can be told apart.", ge=-1e30, le=1e30)

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.v_min >= self.v_max:
            raise InputError(("v_max", f"should be greater than v_min, {self.v_min:g}, but is {self.v_max:g}"))
        return self

    def build(self, context: Context) -> Agent:
        from .c51 import C51Agent

        return C51Agent(self, context)
