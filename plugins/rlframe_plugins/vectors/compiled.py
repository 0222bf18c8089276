from contextlib import closing

from rlframe import InputError, VectorSpec, compiled
from rlframe.spaces import Actions, Observations
from rlframe.vectors import Env, EnvFactory, Envs


class Compiled(VectorSpec):
    """In one compiled loop: for a compiled env, or for Gymnasium's classic control. Evaluation runs as with sync."""

    evaluation_width = 10

    def open(self, first: Env, factory: EnvFactory, count: int, observations: Observations, actions: Actions) -> Envs:
        try:
            form = compiled.compiled_form(first)
            for number in range(1, count) if factory.make else ():
                with closing(factory.numbered(number)) as other:
                    if compiled.compiled_form(other) != form:
                        raise InputError("the factory makes envs with different settings, but compiled ones are alike")
        except InputError as error:
            raise InputError(("env.vector", f"{error}; use sync or subprocess")) from None
        first.close()
        return compiled.CompiledEnvs(*form, count, observations, actions)

    def for_evaluation(self) -> VectorSpec:
        return VectorSpec.from_config("rlframe:sync")
