"""Whether the executor's audits ever take rounding for a fault, in runs that go on until they have learned.

    python tests/benchmarks/false_alarms.py [NAME ...] [--interval 61]

Audits come far more often than usual. Each also steps through the tape, which otherwise only a suspicious one does.
"""

import argparse
import tempfile
from collections import Counter
from unittest.mock import patch

from torch import nn

import rlframe
from rlframe.deep.executor import executor
from rlframe.deep.executor.audit import Audit
from rlframe.deep.executor.replay import Replay
from rlframe_plugins.networks.layers_spec import MLP


@rlframe.register
class Normalized(MLP):
    """BatchNorm and dropout after each hidden layer, whose bias then has only rounding for a gradient."""

    replayable = True

    def build(self, shape):
        network = super().build(shape)
        for parent in list(network.modules()):
            for name, layer in parent.named_children():
                if isinstance(layer, nn.Linear) and layer.out_features in self.hidden:
                    setattr(parent, name, nn.Sequential(layer, nn.BatchNorm1d(layer.out_features), nn.Dropout(0.01)))
        return network


SMALL = {"network": {"hidden": [64, 64]}, "warmup_steps": 200, "batch_size": 64, "lr": 1e-3}
NORMALIZED = SMALL | {"network": {"name": "normalized", "hidden": [32, 32]}, "lr": 1e-2}
RUNS = {
    "ppo": ("CartPole-v1", {"name": "ppo", "rollout_steps": 256, "lr": 3e-3}, 30_000),
    "ppo-continuous": ("Pendulum-v1", {"name": "ppo", "rollout_steps": 256}, 15_000),
    "a2c-bandit": ("FrozenLake-v1", {"name": "a2c", "lr": 3e-2, "entropy_weight": 0}, 15_000),
    "trpo": ("CartPole-v1", {"name": "trpo", "rollout_steps": 128}, 15_000),
    "dqn": ("CartPole-v1", {"name": "dqn", **SMALL}, 15_000),
    "dqn-batchnorm": ("CartPole-v1", {"name": "dqn", **NORMALIZED}, 10_000),
    "c51": ("CartPole-v1", {"name": "c51", "v_min": 0, "v_max": 100, **SMALL}, 10_000),
    "sac": ("Pendulum-v1", {"name": "sac", **SMALL}, 6000),
    "sac-discrete": ("CartPole-v1", {"name": "sac", **SMALL}, 5000),
    "td3-batchnorm": ("Pendulum-v1", {"name": "td3", **NORMALIZED}, 4000),
}


def soak(name, interval):
    (env, agent, steps), counts, instead = RUNS[name], Counter(), Replay._instead

    def thorough(replay, audit: Audit, snapshot):
        counts.update(audits=1, alarms=bool(fault := audit.fault(replay.run)))
        counts.update(suspicious=bool(difference := instead(replay, audit, snapshot)))
        if fault:
            print(f"  call {replay.calls}: {fault}")
        return difference

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(executor, "AUDIT_INTERVAL", interval),
        patch.object(Replay, "_instead", thorough),
    ):
        config = {"env": env, "agent": agent, "steps": steps, "out": folder, "device": "cpu", "eval": {"episodes": 0}}
        rlframe.train(config, progress=False)
    print(f"{name:16}{counts['audits']:6} comparisons{counts['suspicious']:5} suspicious{counts['alarms']:3} alarms")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(RUNS))
    parser.add_argument("--interval", type=int, default=61)
    options = parser.parse_args()
    for name in options.names or RUNS:
        soak(name, options.interval)


if __name__ == "__main__":
    main()
