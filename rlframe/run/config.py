"""What a run is made of."""

import re
from typing import Any, Literal, Self

from pydantic import field_serializer, field_validator, model_validator

from rlframe.errors import InputError
from rlframe.interfaces.agent import AgentSpec
from rlframe.interfaces.logger import LoggerSpec
from rlframe.run.lookup import env_spec, wrapper_class
from rlframe.run.vector import VectorSpec
from rlframe.wiring.arguments import untagged
from rlframe.wiring.spec import Spec, option


class EnvConfig(Spec):
    """A Gymnasium id alone, or with options."""

    shorthand = "id"

    id: str | None = option(None, "A Gymnasium id, or `module:Id`; null where Python passes `env=factory`.")
    num_envs: int = option(1, "Copies that step together.", ge=1, le=1_000_000)
    kwargs: dict[str, Any] = option({}, "Passed to the env's constructor, or to the factory.")
    wrappers: tuple[dict[str, Any], ...] = option(
        [],
        "Innermost first: a name in `gymnasium.wrappers` or `module:Class`, alone or as {name: ..., options}.",
    )
    max_episode_steps: int | None = option(None, "Replaces the env's time limit.", ge=1)
    vector: VectorSpec = option("sync", "Where the copies run.")

    @field_serializer("vector")
    def _name_alone(self, vector: VectorSpec) -> Any:
        """A plugin without options is stored by its name, so that earlier sweeps' configs compare equal."""
        config = vector.to_config()
        return config if len(config) > 1 else config["name"]

    @model_validator(mode="before")
    @classmethod
    def _id_alone(cls, data: Any) -> Any:
        return {"id": data} if isinstance(data, str) else data

    @field_validator("id")
    @classmethod
    def _is_registered(cls, env_id: str | None) -> str | None:
        if env_id is None:
            return None
        # The stored id has its version, so the run means the same env for ever.
        return "".join(env_id.rpartition(":")[:2]) + env_spec(env_id).id

    @field_validator("kwargs", "wrappers")
    @classmethod
    def _tags_can_be_read(cls, value: Any) -> Any:
        untagged(list(value) if isinstance(value, tuple) else value)
        return value

    @field_validator("wrappers", mode="before")
    @classmethod
    def _names_alone(cls, wrappers: Any) -> Any:
        listed = [wrappers] if isinstance(wrappers, str | dict) else wrappers
        return (
            [{"name": one} if isinstance(one, str) else one for one in listed] if isinstance(listed, list) else listed
        )

    @model_validator(mode="after")
    def _wrappers_exist(self) -> Self:
        problems = []
        for index, wrapper in enumerate(self.wrappers):
            try:
                wrapper_class(wrapper.get("name"), vector=self.vector.vector_wrappers)
            except InputError as error:
                problems += error.under(f"wrappers.{index}")
        if problems:
            raise InputError(*problems)
        return self


class EvalConfig(Spec):
    every: int | None = option(
        None,
        "Steps between evaluations; 0 keeps only the last; null is a tenth of the run, or 10,000 if more.",
        ge=0,
    )
    episodes: int = option(10, "Episodes in each evaluation; 0 turns evaluation off.", ge=0, le=1_000_000)
    max_steps: int | None = option(None, "Cuts an episode off; null is the env's time limit, or else 10,000.", ge=1)
    target_return: float | None = option(None, "Ends the run at the first evaluation with at least this mean return.")

    @model_validator(mode="after")
    def _target_can_be_seen(self) -> Self:
        if self.target_return is not None and 0 in (self.episodes, self.every):
            raise InputError(("target_return", "needs evaluations during the run, but episodes or every is 0"))
        return self


class RunConfig(Spec):
    env: EnvConfig = option(..., "The environment.")
    agent: AgentSpec = option(..., "The agent plugin.")
    steps: int = option(100_000, "Environment steps, summed over envs.", ge=1, le=10**15)
    seed: int = option(0, "The source of all randomness.", ge=0)
    device: str = option("auto", "cpu, cuda, cuda:N, or auto: a GPU if there is one and the networks are wide.")
    threads: int | None = option(None, "Threads for torch; null chooses by the size of the networks.", ge=1, le=1024)
    executor: Literal["auto", "eager"] = option("auto", "eager runs every update as plain torch, for debugging.")
    out: str | None = option(None, "The run's folder; null makes a new one under runs/.", min_length=1)
    eval: EvalConfig = option({}, "Evaluation, on envs of its own and without exploration.")
    log_every: int = option(1000, "Steps between rows of metrics.csv.", ge=1)
    checkpoint_every: int | None = option(None, "Steps between checkpoints; null is about once a minute.", ge=1)
    loggers: tuple[LoggerSpec, ...] = option([], "Logger plugins.")

    @field_validator("device")
    @classmethod
    def _is_a_device(cls, device: str) -> str:
        if not re.fullmatch(r"auto|cpu|cuda(:\d{1,2})?", device.lower()):
            raise ValueError(f"should be auto, cpu, cuda or cuda:N, but is {device!r}")
        return device.lower()

    @model_validator(mode="after")
    def _agent_suits_the_run(self) -> Self:
        """So that ``config.yaml`` holds the numbers that were used."""
        object.__setattr__(self, "agent", self.agent.for_run(self.env.num_envs, self.steps))
        return self

    @property
    def eval_every(self) -> int:
        return max(self.steps // 10, 10_000) if self.eval.every is None else self.eval.every

    def stored(self) -> dict[str, Any]:
        """Every value but ``out``: what ``config.yaml`` holds."""
        config = self.to_config()
        del config["out"]
        config["eval"]["every"] = self.eval_every
        return config
