"""Bandits, and problems that show up a learner's weakness. Importing this registers them with Gymnasium."""

from typing import Any

import gymnasium

_ENVS: dict[str, tuple[str, dict[str, Any]]] = {
    "Testbed": ("bandit:make", {}),
    "BernoulliTestbed": ("bandit:make", {"kwargs": {"rewards": "bernoulli"}}),
    "DriftingTestbed": ("bandit:make", {"kwargs": {"spread": 0, "drift": 0.01}}),
    "MaximizationBias": ("counterexamples:maximization_bias", {}),
    "Baird": ("counterexamples:baird", {"max_episode_steps": 1000}),
}

for _name, (_maker, _options) in _ENVS.items():
    _entry = f"{__name__}.{_maker}"
    gymnasium.register(f"rlframe/{_name}-v0", _entry, vector_entry_point=_entry, **_options)
