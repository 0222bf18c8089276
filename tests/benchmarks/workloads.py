"""A workload is the same work, stated once for rlframe and once for the peers."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Workload:
    env: str
    num_envs: int
    agent: dict[str, Any]
    """rlframe's agent config."""
    peer_class: str
    peer_options: dict[str, Any]
    """For Stable-Baselines3 and SBX, whose interfaces are alike."""
    warmup: int
    """Steps before the clock starts, which cover compilation and the first updates."""
    steps: int
    """Steps on the clock. Both counts are whole rollouts."""
    target: float
    """The wanted ratio to the faster peer."""
    peer_policy: str = "MlpPolicy"
    with_sbx: bool = True

    def config(self, steps: int) -> dict[str, Any]:
        env = {"id": self.env, "num_envs": self.num_envs}
        return {"env": env, "agent": self.agent, "steps": steps, "eval": {"episodes": 0}}
