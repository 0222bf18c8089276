"""Options under which the planners learn the probes of ``rlframe check`` in a few thousand steps."""

from typing import Any

MCTS: dict[str, Any] = {"simulations": 6, "depth": 3, "playout_steps": 1}
ALPHAZERO: dict[str, Any] = {"simulations": 6, "parallel": 3, "gradient_steps": 4, "capacity": 512}
MPC: dict[str, Any] = {
    "horizon": 2,
    "candidates": 16,
    "elites": 4,
    "iterations": 1,
    "samples": 1,
    "model": {
        "name": "ensemble",
        "members": 2,
        "network": {"hidden": [32]},
        "lr": 0.03,
        "batch_size": 32,
        "warmup_steps": 160,
        "train_every": 900,
        "gradient_steps": 100,
    },
}
MVE: dict[str, Any] = {
    "horizon": 1,
    "base": {
        "name": "sac",
        "network": {"name": "mlp", "hidden": [32]},
        "lr": {"start": 1e-2, "end": 1e-3},
        "buffer": {"name": "replay", "capacity": 20_000},
        "batch_size": 64,
        "warmup_steps": 128,
        "train_every": 16,
        "tau": 0.1,
    },
    "model": {
        "name": "ensemble",
        "members": 1,
        "network": {"hidden": [32]},
        "lr": 0.03,
        "batch_size": 32,
        "warmup_steps": 140,
        "train_every": 900,
        "gradient_steps": 80,
    },
}
MBMF: dict[str, Any] = {
    "planner": {**MPC, "model": {**MPC["model"], "warmup_steps": 128, "gradient_steps": 40}},
    "base": {
        "name": "trpo",
        "network": {"name": "mlp", "hidden": [32]},
        "lr": {"start": 1e-2, "end": 1e-3},
        "batch_size": 64,
        "cg_steps": 4,
        "epochs": 2,
        "max_kl": 0.05,
        "rollout_steps": 32,
    },
    "planning_steps": 128,  # With the rounds, enough for the updates of the model that fast_equals_eager waits for.
    "dagger_rounds": 2,
    "round_steps": 32,
    "gradient_steps": 10,
    "batch_size": 32,
    "log_std": 0,
}
