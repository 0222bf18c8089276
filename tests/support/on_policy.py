"""On-policy agents outside a run, and steps to feed them."""

import numpy as np
from gymnasium import spaces

import rlframe
from rlframe.run.codecs import Codecs

AGENTS = ["reinforce", "vpg", "actor_critic", "a2c", "a3c", "trpo", "ppo"]
OBSERVATIONS = spaces.Box(-np.inf, np.inf, (3,))
DISCRETE, CONTINUOUS = spaces.Discrete(3), spaces.Box(-1, 1, (2,))


def make_agent(config, actions=DISCRETE, observations=OBSERVATIONS, num_envs=1, executor="auto", steps=10**9):
    spec = rlframe.build("agent", {"normalize_obs": False, "normalize_reward": False} | config)
    encoder, decoder = Codecs.of(spec, observations, actions)
    seed = np.random.SeedSequence(0)
    context = rlframe.Context(
        observations=encoder, actions=decoder, num_envs=num_envs, steps=steps, seed=seed, executor=executor
    )
    return spec.build(context)


def step(env, reward=0.0, terminated=False, truncated=False):
    """One step of the listed envs, between observations of zero."""
    count = len(env)
    obs, flags = np.zeros((count, 3), np.float32), [np.full(count, flag, bool) for flag in (terminated, truncated)]
    return rlframe.Transition(obs, np.zeros(count, np.int64), np.full(count, reward, float), obs, *flags, np.array(env))


def batches_of(agent):
    """A list that gets the agent's batches, which it then does not learn from."""
    batches = []
    agent.learn = lambda batch: batches.append(batch) or {}
    return batches


def weights(*modules):
    return np.concatenate([p.detach().numpy().ravel() for module in modules for p in module.parameters()])


def random_rollout(agent, rows, seed=0):
    """Random observations, rewards and terminations [rows,N], with the agent's own actions."""
    rng, envs = np.random.default_rng(seed), agent.context.num_envs
    obs = rng.standard_normal((rows + 1, envs, 3), np.float32)
    action = np.stack([agent.act(seen, explore=True) for seen in obs[:-1]])
    reward, terminated = rng.normal(size=(rows, envs)), rng.random((rows, envs)) < 0.1
    env = np.tile(np.arange(envs), (rows, 1))
    return rlframe.Transition(obs[:-1], action, reward, obs[1:], terminated, np.zeros_like(terminated), env)
