from collections.abc import Callable
from contextlib import closing
from typing import Literal

from rlframe import Context, InputError, KnownModelSpec, Model, compiled, option, planning


class Exact(KnownModelSpec):
    """The env's own dynamics: its table of transitions, its compiled form, or its simulator, set from observations."""

    replayable = True

    source: Literal["auto", "table", "compiled", "simulator"] = option("auto", "auto is the first that the env has.")

    def build(self, context: Context) -> Model:
        sources: dict[str, Callable[[Context], Model]]
        sources, problems = {"table": _table, "compiled": _compiled, "simulator": planning.Simulator}, []
        for name in sources if self.source == "auto" else [self.source]:
            try:
                return sources[name](context)
            except InputError as error:
                problems.append(("agent.model", f"there is no {name}{' model' * (name == 'compiled')}: {error}"))
        raise InputError(*problems)


def _table(context: Context) -> Model:
    from rlframe.mdp import FiniteMDP

    assert context.make_env is not None
    table = planning.with_env_masks(FiniteMDP.from_env(context.make_env), context)
    return planning.Table(table, context.observations)


def _compiled(context: Context) -> Model:
    assert context.make_env is not None
    with closing(context.make_env()) as env:
        return planning.CompiledModel(compiled.compiled_form(env)[0], context)
