from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from rlframe import DistributionSpec, InputError

if TYPE_CHECKING:
    from rlframe.deep import Head
    from rlframe.spaces import Actions


class Gaussian(DistributionSpec):
    """A Gaussian for continuous actions. Its spread ignores the state; in SAC it does not, and tanh squashes it."""

    replayable = True
    actions: ClassVar[Any] = ("bounded", "unbounded")

    def build(self, actions: Actions, log_std: float) -> Head:
        from .heads import GaussianHead

        return GaussianHead(actions.size, log_std)

    def build_reparameterized(self, actions: Actions) -> Head:
        from rlframe.deep import SquashedHead

        return SquashedHead(2 * actions.size)


class Auto(Gaussian):
    """A softmax over discrete actions, one for each coordinate of multi-discrete ones, and else `gaussian`."""

    replayable = True
    actions = DistributionSpec.actions

    def build(self, actions: Actions, log_std: float) -> Head:
        from .heads import SoftmaxHead

        return super().build(actions, log_std) if actions.continuous else SoftmaxHead(actions)


class Beta(DistributionSpec):
    """A Beta distribution between the bounds of each coordinate, so that no action is clipped (Chou et al., 2017)."""

    replayable = True
    actions = ("bounded",)

    def build(self, actions: Actions, log_std: float) -> Head:
        from .heads import BetaHead

        if log_std:
            raise InputError(("agent.log_std", "is the spread of a Gaussian, which beta does not have"))
        return BetaHead(actions.size, reparameterized=False)

    def build_reparameterized(self, actions: Actions) -> Head:
        from .heads import BetaHead

        return BetaHead(actions.size, reparameterized=True)
