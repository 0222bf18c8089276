"""Options under which the model and the agent learn the probes of ``rlframe check`` in a few thousand steps."""

from typing import Any

LATENT: dict[str, Any] = {
    "size": 8,
    "network": {"name": "mlp", "hidden": []},
    "decoder": {"name": "mlp", "hidden": []},
    "obs_std": 0.05,
    "memory": {"name": "gru", "size": 4, "horizon": 2, "head": {"name": "mlp", "hidden": [32]}},
    "components": 1,
    "buffer": {"name": "replay", "capacity": 20_000},
    "lr": 0.03,
    "batch_size": 32,
    "sequence_length": 2,
    "gradient_steps": 300,
}
WORLD_MODEL: dict[str, Any] = {
    "model": {"name": "latent", **LATENT, "warmup_steps": 200, "train_every": 1700},
    "population": 48,
    "episodes": 16,
    "generations": 6,
    "horizon": 2,
    "epsilon": 0.5,
}
