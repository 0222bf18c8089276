"""Running the command, and comparing what runs leave behind."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from typer.testing import CliRunner

import rlframe
from rlframe.cli import app
from rlframe.run.metrics import read_metrics

ENVIRONMENT = os.environ | {
    "PYTHONPATH": os.pathsep.join(filter(None, [str(Path(__file__).parent), os.getenv("PYTHONPATH")]))
}

SMALL_PPO = {"name": "ppo", "rollout_steps": 32, "batch_size": 24, "epochs": 2, "network": {"hidden": [8]}}
SMALL_SAC = {"name": "sac", "warmup_steps": 40, "batch_size": 8, "network": {"hidden": [8]}}


def cli(*arguments):
    """The command, in this process."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=300, **options)


def tensors(run, name="policy"):
    return {key: array.tobytes() for key, array in load_file(Path(run, f"{name}.safetensors")).items()}


def rows(run):
    """The rows of metrics.csv without the clock."""
    return [row | {"seconds": None} for row in read_metrics(Path(run, "metrics.csv"))]


def assert_same_run(one, other):
    assert tensors(one) == tensors(other)
    assert rows(one) == rows(other)
    assert np.all(np.diff([row["step"] for row in rows(one)]) > 0)


class Crash(BaseException):
    pass


class Keep:
    """A hook that holds on to the trained agent."""

    @rlframe.hookimpl
    def rlframe_run_end(self, training):
        self.agent = training.agent


class CrashAfter:
    """A hook that ends a run as a power cut would: between two checkpoints, with nothing saved."""

    def __init__(self, step):
        self.step = step

    @rlframe.hookimpl
    def rlframe_metrics(self, training):
        if training.step >= self.step:
            raise Crash
