"""Brings the state in a file of an older format to the current one, as the file is read.

Attribute names are part of a checkpoint. Whoever renames a saved attribute, in the core or a built-in, adds it here.
"""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from rlframe.interfaces.state import State
from rlframe.spaces import space_from_description
from rlframe.spaces.description import Space, listed
from rlframe.spaces.parts import parts_of


def upgraded(state: State, version: int) -> State:
    if version == 1 and "spaces" in state:
        spaces = state["spaces"]
        spaces["observation_encoding"] = _observation_encoding_1(space_from_description(spaces["observation"]))
        spaces["action_encoding"] = _action_encoding_1(space_from_description(spaces["action"]))
        _rename_1(state["agent"], state["config"]["agent"])
        if "filler" in (state.get("envs") or ()):
            state["envs"]["resetting"] = state["envs"].pop("filler")
    return state


def _rename_1(agent: State, spec: State) -> None:
    """A checkpoint's or a policy's agent. Third parties' agents are known by what the skeletons gave them."""
    held: Any = agent.get("buffer") or {}
    policy = agent.get("policy")
    if "executor" in agent:
        agent["scheduled_at"] = agent["steps"]
    if {"estimator", "log_std", "shared_network"} <= spec.keys() and isinstance(policy, dict):  # On-policy.
        if "log_std" in policy:
            policy["head.log_std"] = policy.pop("log_std")
        if "unit" in agent:
            agent["return_scale"]["value"] = agent.pop("unit")
            agent.pop("_notes", None)
            waiting = [held.get("finished", held), *filter(None, held.get("running", ()))]
            agent["scheduled_at"] -= sum(len(steps.get("reward", ())) for steps in waiting)
    if (name := spec["name"].removeprefix("rlframe:")) == "alphazero":
        agent["return_scale"] = agent.pop("unit")
        agent.pop("shares", None)
        for steps in held, agent.get("examples", {}).get("columns", {}):
            if "action" in steps:  # It held the search's visit shares.
                steps["shares"], steps["action"] = steps["action"], steps["action"].argmax(-1)
    elif name == "mcts":
        agent.pop("value", None)
    elif name == "mve" and "base" in agent:
        _rename_1(agent["base"], spec["base"])
    _rearrange_1(agent)


def _rearrange_1(part: Any) -> None:
    """The toolkits' objects, at any depth."""
    for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        _rearrange_1(inner)
    keys = part.keys() if isinstance(part, dict) else set()
    if {"newest", "columns"} <= keys and "link" in part["columns"]:  # Ring
        part["link"] = part["columns"].pop("link")
    elif keys == {"rng", "decay", "noise"}:  # ActionNoise
        part["noise"] = {"value": part["noise"]} if part.pop("decay") < 1 else {}
    elif keys == {"lengths", "fields"}:  # Trajectories
        fields, lengths = part.pop("fields"), part["lengths"][:, None]
        part["steps"] = {name: x[np.arange(x.shape[1]) < lengths] for name, x in fields.items()}
    elif keys == {"finished", "running"} and isinstance(part["running"], list):  # WholeEpisodes
        episodes = [episode for episode in part["running"] if episode]
        part["running"] = {
            "lengths": np.array([len(episode["reward"]) if episode else 0 for episode in part["running"]]),
            "steps": {name: np.concatenate([one[name] for one in episodes]) for name in next(iter(episodes), ())},
        }


def _observation_encoding_1(space: Space) -> list[State]:
    """Format 1 stored no encoding. All uint8 up to 255 counted as pixels, nothing else did, and nothing was centred."""
    pixels = [
        part.is_bytes and isinstance(part.space, Box) and (part.space.high == 255).all() for part in parts_of(space)
    ]
    return [{"scale": 1 / 255 if is_pixels else None, "origin": None} for is_pixels in pixels]


def _action_encoding_1(space: Space) -> State:
    """Every bound below 1e30 counted, and a coordinate without both kept the env's own zero."""
    if not isinstance(space, Box):
        return {}
    low, high = space.low.astype(np.float64).ravel(), space.high.astype(np.float64).ravel()
    bounded = (np.abs(low) < 1e30) & (np.abs(high) < 1e30)
    low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
    return {"bounded": bool(bounded.all()), "centre": listed((high + low) / 2), "radius": listed((high - low) / 2)}
