"""A workload is the same work, stated once for rlframe and once for the peers."""

from dataclasses import dataclass
from typing import Any

ALSO_COMPILED = (None, "compiled")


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
    peers: tuple[str, ...] = ("sb3", "sbx")
    vectors: tuple[str | None, ...] = (None,)
    """rlframe runs with each as its ``env.vector``, where None is the default. The first counts for the target."""

    def config(self, steps: int, variant: int = 0) -> dict[str, Any]:
        env = {"id": self.env, "num_envs": self.num_envs}
        env |= {"vector": vector} if (vector := self.vectors[variant]) else {}
        return {"env": env, "agent": self.agent, "steps": steps, "eval": {"episodes": 0}}
