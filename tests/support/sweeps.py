"""Sweeps that cost little: trained in the test's own process, or made up on the disk."""

import time
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

import numpy as np

import rlframe
from rlframe.study.grid import digest
from rlframe.study.sweep_folder import Plan, PlannedVariant, Result, SweepFolder
from runs import assert_same_run

WALK = {"env": "toy_envs:Walk-v0", "agent": "q_learning", "steps": 200, "log_every": 50, "eval": {"every": 100}}

GATE = """
import os, time
import numpy as np
import rlframe

@rlframe.register
class Tally(rlframe.AgentSpec):
    \"\"\"Starts quickly, since it needs no Numba. Its state depends on every step so far.\"\"\"

    def build(self, context):
        return TallyAgent(context)

class TallyAgent(rlframe.Agent):
    def __init__(self, context):
        self.rng, self.totals = context.generator(), np.zeros(2)

    def act(self, obs, *, explore, mask=None):
        return self.rng.integers(2, size=len(obs)) if explore else np.full(len(obs), self.totals.argmax())

    def observe(self, transition):
        self.totals[transition.action] += transition.reward

@rlframe.hookimpl
def rlframe_checkpoint(training):
    \"\"\"The first run of seed 1 to reach step 100 signs with its process and waits there to be killed.\"\"\"
    if training.config.seed == 1 and training.step == 100 and not os.path.exists({flag!r}):
        with open({flag!r}, "w") as file:
            file.write(f"{{os.getpid()}}\\n")
        time.sleep({seconds})
"""


class Inline(rlframe.Launcher):
    """Runs each task at once, in the caller's process."""

    disk: bool = rlframe.option(True, "Whether to act as if the disk were shared.")
    tasks: ClassVar[list] = []

    @property
    def shares_disk(self):
        return self.disk

    @contextmanager
    def start(self):
        yield self.submit

    def submit(self, task):
        future = Future()
        self.tasks.append(task.__name__)
        try:
            future.set_result(self.call(task))
        except rlframe.WorkerLost as error:
            future.set_exception(error)
        return future

    def call(self, task):
        return task()


rlframe.register(Inline)


def inline_sweep(grid=(), config=WALK, **options):
    Inline.tasks.clear()
    return rlframe.sweep(config, grid, **{"seeds": 2, "launcher": "inline", "progress": False} | options)


def assert_same_sweep(one, other):
    assert str(one) == str(other)
    assert (one.path / "summary.csv").read_text() == (other.path / "summary.csv").read_text()
    for first, second in zip(one.runs, other.runs, strict=True):
        assert_same_run(first.path, second.path)


def write_gate(seconds=120):
    flag = Path("flag").absolute()
    Path("gate.py").write_text(GATE.format(flag=str(flag), seconds=seconds))
    return flag


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def process_at(flag):
    return int(wait_until(lambda: flag.exists() and flag.read_text()))


def made_up(scores, path="made-up", *, key="agent.estimator", threshold=None, envs=None, rows=10):
    """``scores`` by variant. Each run climbs in a line to its score, at 100 steps a second; None is a failed run."""
    folder, variants = SweepFolder(path), []
    for index, (name, values) in enumerate(scores.items()):
        env = envs[index] if envs else "CartPole-v1"
        facts = {"env": env, "agent": "ppo", "steps": 100 * rows, "episodes": 10, "threshold": threshold}
        facts["settings"] = digest({"steps": 100 * rows, "seed": 0})
        variants.append(PlannedVariant(overrides={key: name}, folder=f"v{index}", seeds=range(len(values)), **facts))
        for seed, score in enumerate(values):
            run = folder.run(variants[-1], seed)
            run.mkdir(parents=True)
            if score is None:
                (run / "error.txt").write_text("the simulator is gone\ntraceback")
                continue
            (run / "config.yaml").write_text(f"steps: {100 * rows}\nseed: {seed}\n")
            (run / "run.json").write_text('{"format": 1, "plugins": []}')
            climb = enumerate(np.linspace(0, score, rows + 1)[1:], 1)
            lines = [f"{100 * row},{row},{value / 2},{value},{value / 7},{value / 3}\n" for row, value in climb]
            (run / "metrics.csv").write_text("step,seconds,return,eval_return,loss,entropy\n" + "".join(lines))
            (run / "result.json").write_text(Result(score=score, steps=100 * rows, seconds=rows).model_dump_json())
    folder.write_plan(Plan(variants=variants))
    return rlframe.load_sweep(path)
