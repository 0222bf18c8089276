"""How an agent sees an env's spaces: chosen for a new run, and stored with it for ever after."""

from typing import NamedTuple

from rlframe.errors import InputError
from rlframe.interfaces.agent import AgentSpec
from rlframe.interfaces.context import Context
from rlframe.interfaces.state import State
from rlframe.spaces import Actions, Observations, describe_space, space_from_description
from rlframe.spaces.description import Space
from rlframe.wiring.registry import name_of


class Codecs(NamedTuple):
    observations: Observations
    actions: Actions

    @classmethod
    def of(cls, agent: AgentSpec, observation: Space, action: Space, stored: State | None = None) -> "Codecs":
        """The spaces as the agent takes them, or an InputError with all that does not fit."""
        problems, stored = [], stored or {}
        try:
            observations = Observations(
                observation,
                agent.observations,
                standardized=getattr(agent, "normalize_obs", False),
                encoding=stored.get("observation_encoding"),
            )
        except InputError as error:
            problems.append(("agent", f"{name_of(type(agent))} {error}"))
        try:
            actions = Actions(action, agent.actions, encoding=stored.get("action_encoding"))
        except InputError as error:
            problems.append(("agent", f"{name_of(type(agent))} {error}"))
        if problems:
            raise InputError(*problems)
        return cls(observations, actions)

    @classmethod
    def stored(cls, agent: AgentSpec, spaces: State) -> "Codecs":
        """From what ``describe_spaces`` wrote. The parts of a Dict keep the order that they had in training."""
        observation, action = (space_from_description(spaces[key]) for key in ("observation", "action"))
        return cls.of(agent, observation, action, spaces)

    def refuse_other_spaces(self, observation: Space, action: Space) -> None:
        for name, space, codec in ("observation", observation, self.observations), ("action", action, self.actions):
            if codec.space != space:
                raise InputError(
                    ("env", f"has the {name} space {space!s:.150}, but the run's was {codec.space!s:.150}")
                )


def describe_spaces(context: Context) -> State:
    return {
        "observation": describe_space(context.observations.space),
        "observation_encoding": context.observations.encoding,
        "action": describe_space(context.actions.space),
        "action_encoding": context.actions.encoding,
        "masked": context.masked,
    }
