from typing import Literal

from rlframe import Context, InputError, KnownModelSpec, Model, option


class Exact(KnownModelSpec):
    """The env's own dynamics: its table of transitions, or its simulator, set from observations."""

    replayable = True

    source: Literal["auto", "table", "simulator"] = option("auto", "auto is the table if the env has one.")

    def build(self, context: Context) -> Model:
        from rlframe.mdp import FiniteMDP
        from rlframe.planning import Simulator, Table, with_env_masks

        assert context.make_env is not None
        problems = []
        if self.source != "simulator":
            try:
                return Table(with_env_masks(FiniteMDP.from_env(context.make_env), context), context.observations)
            except InputError as error:
                problems.append(("agent.model", f"there is no table: {error}"))
        if self.source != "table":
            try:
                return Simulator(context)
            except InputError as error:
                problems.append(("agent.model", f"there is no simulator: {error}"))
        raise InputError(*problems)
