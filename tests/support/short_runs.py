"""Makes any run or sweep take a moment. Each config is first validated as it was written."""

import os
from contextlib import contextmanager
from unittest.mock import patch

from rlframe import RunConfig
from rlframe.run import api
from rlframe.study import grid, sweeping
from rlframe.wiring.config import load_config
from sweeps import Inline

STEPS = 24
"""Of each env."""
MOST = {
    "rollout_steps": 8,
    "epochs": 1,
    "warmup_steps": 16,
    "train_every": 4,
    "gradient_steps": 1,
    "batch_size": 8,
    "capacity": 5000,
    "horizon": 3,
    "simulations": 4,
    "generations": 1,
    "planning_steps": 16,
    "round_steps": 8,
}
"""Wherever an agent or a plugin in one of its slots has such an option. With these, every agent learns in `STEPS`."""


def _lowered(options):
    return {
        key: _lowered(value) if isinstance(value, dict) else min(value, MOST[key]) if key in MOST and value else value
        for key, value in options.items()
    }


def _short_config(cls, source=None, *arguments, **options):
    config = load_config(cls, source, *arguments, **options)
    if cls is not RunConfig:
        return config
    extended = isinstance(source, RunConfig) and config.steps > source.steps
    steps = min(config.steps, 2 * source.steps if extended else STEPS * config.env.num_envs)
    evaluation = {"episodes": min(config.eval.episodes, 2), "max_steps": 10}
    agent = _lowered(config.agent.to_config())
    return load_config(cls, config, {"steps": steps, "threads": 1, "eval": evaluation, "agent": agent})


def _two_seeds(source, axes, seeds, last, expand=sweeping.expand):
    return expand(source, axes, min(seeds, 2) if isinstance(seeds, int) else seeds, last)


@contextmanager
def short_runs():
    with (
        patch.object(api, "load_config", _short_config),
        patch.object(grid, "load_config", _short_config),
        patch.object(sweeping, "expand", _two_seeds),
    ):
        yield


@contextmanager
def full_runs():
    with patch.object(api, "load_config", load_config):
        yield


@contextmanager
def short_sb3_runs():
    from stable_baselines3.common.base_class import BaseAlgorithm

    def setup(model, steps, *arguments, original=BaseAlgorithm._setup_learn):
        return original(model, min(steps, STEPS), *arguments)

    with patch.object(BaseAlgorithm, "_setup_learn", setup), patch.dict(os.environ, SB3_LOGDIR="sb3-logs"):
        yield


@contextmanager
def sweeps_in_this_process():
    """Neither built-in launcher starts a process, or connects to a scheduler."""
    with (
        patch("rlframe_plugins.launchers.local.Local.start", Inline().start),
        patch("rlframe_plugins.launchers.dask.Dask.start", Inline().start),
    ):
        yield
