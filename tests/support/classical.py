"""Agents without a run around them, and steps to teach them with."""

import numpy as np
from gymnasium.spaces import Discrete

import rlframe
from rlframe.run.codecs import Codecs


def learner(name, states=4, actions=2, *, num_envs=1, masked=False, **options):
    spec = rlframe.build("agent", {"name": name, **options})
    observations, actions = Codecs.of(spec, Discrete(states) if isinstance(states, int) else states, Discrete(actions))
    seed = np.random.SeedSequence(0)
    facts = {"num_envs": num_envs, "steps": 1000, "seed": seed, "masked": masked}
    return spec.build(rlframe.Context(observations=observations, actions=actions, **facts))


def transition(obs, action, reward, next_obs, end="", *, env=0, mask=None, next_mask=None):
    """Numbers make one row, and arrays several. ``end`` is "", "terminated" or "truncated"."""
    columns = np.broadcast_arrays(*map(np.atleast_1d, (obs, action, 1.0 * np.asarray(reward), next_obs, end, env)))
    obs, action, reward, next_obs, end, env = map(np.array, columns)
    masks = (None if one is None else np.array([one] * len(obs), bool) for one in (mask, next_mask))
    return rlframe.Transition(obs, action, reward, next_obs, end == "terminated", end == "truncated", env, *masks)


def teach(agent, *steps):
    for step in steps:
        agent.observe(transition(*step))
    return agent


def random_episodes(seed, count=12, states=4, actions=2):
    """Lists of (state, action, reward, next state, end), of which some are cut off."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        path, end = rng.integers(states, size=rng.integers(2, 10)).tolist(), rng.choice(["terminated", "truncated"])
        yield [
            (state, int(rng.integers(actions)), rng.normal(), path[t + 1], str(end) * (t == len(path) - 2))
            for t, state in enumerate(path[:-1])
        ]


def soft_value(q, epsilon):
    return (1 - epsilon) * q.max() + epsilon * q.mean()


def copies(env_id, count, **kwargs):
    return {"id": f"rlframe/{env_id}-v0", "vector": "native", "num_envs": count, "kwargs": kwargs}


def trained(env, agent, steps, **config):
    """The run, and the agent of its saved policy."""
    quiet = {"eval": {"episodes": 0}, "log_every": steps}
    run = rlframe.train({"env": env, "agent": agent, "steps": steps} | quiet | config, progress=False)
    return run, rlframe.load_policy(run).agent
