"""What cannot fit is refused before it is built, by the name of the setting; what fits is not."""

# ruff: noqa: E501 - A case reads best on one line.

import mmap
import resource
import sys
import tracemalloc

import numpy as np
import psutil
import pytest
from gymnasium.spaces import Box, Discrete

import rlframe
from rlframe import InputError, machine
from rlframe.run.memory import make_envs
from toy_envs import Spaces, Walk

BILLION = 10**9
VECTOR, TWO = Box(-1, 1, (1000,)), Discrete(2)
WIDE = {"hidden": [16_384] * 8}


def free(monkeypatch, size):
    monkeypatch.setattr(machine, "free_memory", lambda: (size, "in this test"))


def train(agent, observations=VECTOR, actions=TWO, **config):
    settings = {"agent": agent, "steps": BILLION, "out": "run"} | config
    return rlframe.train(settings, env=lambda: Spaces(observations, actions), progress=False)


@pytest.mark.parametrize(
    ("setting", "agent", "observations", "actions", "envs"),
    [
        ("env", "ppo", Discrete(10**7), TWO, 1),
        ("env", "dqn", Discrete(10**7), TWO, 1),
        ("env", "ppo", VECTOR, Discrete(10**7), 1),
        ("env", "q_learning", Discrete(100), Discrete(10**7), 1),
        ("env", "ucb", Discrete(100), Discrete(10**7), 1),
        ("env", "linear_sarsa", Discrete(100), Discrete(10**7), 1),
        ("env", "prediction", TWO, Discrete(10**7), 100),
        ("env", "dyna_q", Discrete(10**7), Discrete(20), 1),
        ("env.num_envs", "ppo", Box(0, 255, (84, 84, 4), np.uint8), TWO, 10**6),
        ("agent.batch_size", {"name": "dqn", "batch_size": BILLION}, Box(0, 1), TWO, 1),
        ("agent.base.batch_size", {"name": "mve", "base": {"name": "dqn", "batch_size": BILLION}}, Box(0, 1), TWO, 1),
        ("agent.network", {"name": "ppo", "network": WIDE}, VECTOR, TWO, 1),
        ("agent.network", {"name": "sac", "network": WIDE}, Box(0, 1), Box(-1, 1), 1),
        ("agent.rollout_steps", {"name": "ppo", "rollout_steps": 10**8}, VECTOR, TWO, 1),
        ("agent.buffer.capacity", {"name": "dqn", "buffer": {"capacity": 10**8}}, VECTOR, TWO, 1),
        ("agent.independent", {"name": "q_learning", "independent": True}, Discrete(10**4), TWO, 10**5),
        ("agent.planning_steps", {"name": "dyna_q", "planning_steps": 10**5}, TWO, TWO, 10**4),
        ("agent.n_steps", {"name": "sarsa", "n_steps": 10**4}, TWO, TWO, 10**5),
        ("agent.features", {"name": "linear_sarsa", "features": {"name": "tiles", "max_size": 10**8}}, VECTOR, Discrete(9), 1),
        ("agent.candidates", {"name": "mpc", "candidates": 10**6, "horizon": 10**4}, VECTOR, TWO, 1),
        ("agent.model.network", {"name": "mpc", "model": {"members": 64, "network": {"hidden": [4096] * 2}}}, VECTOR, TWO, 1),
        ("agent.workers", {"name": "a3c", "workers": 256}, VECTOR, TWO, 1),
    ],
)  # fmt: skip
def test_a_run_too_large_is_refused_before_anything_is_built(setting, agent, observations, actions, envs, monkeypatch):
    def build(self, context):
        pytest.fail("the agent was built")

    free(monkeypatch, 4 * BILLION)
    monkeypatch.setattr(type(rlframe.build("agent", agent)), "build", build)
    with pytest.raises(InputError, match=r"would take .* of memory.*, but 4\.0 GB is free in this test") as refusal:
        train(agent, observations, actions, env={"num_envs": envs}, device="cpu")
    assert setting in dict(refusal.value.problems)


@pytest.mark.parametrize("agent", ["ppo", "q_learning"])
@pytest.mark.parametrize("spaces", [(Discrete(BILLION), TWO), (TWO, Discrete(BILLION))])
def test_a_billion_states_or_actions_are_refused_on_any_machine(agent, spaces, monkeypatch):
    free(monkeypatch, 10**30)
    with pytest.raises(InputError, match=r"at most .* 1,000,000,000"):
        train(agent, *spaces)


def test_a_search_that_is_within_its_limit_but_not_the_machines_is_refused(monkeypatch):
    free(monkeypatch, 10**8)
    with pytest.raises(InputError, match=r"agent\.simulations: searching from 1 states at once would take"):
        rlframe.train({"env": "CartPole-v1", "agent": {"name": "mcts", "simulations": 10**6}})


@pytest.mark.parametrize("agent", ["q_learning", "double_q", "dyna_q", "mc_control", "ucb", "linear_sarsa"])
def test_the_estimate_is_below_what_a_run_takes_but_not_by_much(agent, monkeypatch):
    config = {"steps": 10, "eval": {"episodes": 1}, "out": None}
    train(agent, TWO, TWO, **config)  # Imports and compiles.
    tracemalloc.start()
    train(agent, Discrete(100_000), Discrete(10), **config)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    free(monkeypatch, peak)
    train(agent, Discrete(100_000), Discrete(10), **config)
    free(monkeypatch, peak // 3)
    with pytest.raises(InputError, match="its tables would take"):
        train(agent, Discrete(100_000), Discrete(10), **config)


def test_a_plugin_joins_the_estimate_and_needs_add_up(monkeypatch):
    @rlframe.register
    class Hoarder(type(rlframe.build("agent", "q_learning"))):
        spare: float = rlframe.option(1.0, "The share of the spare room that is used.")

        def memory_needs(self, context):
            return [rlframe.MemoryNeed("gamma", "a hoard", 700), rlframe.MemoryNeed("spare", "room", 600, self.spare)]

    free(monkeypatch, 1000)
    with pytest.raises(InputError, match=r"^agent\.gamma: a hoard would take 700 bytes .* whole run 1\.3 kB"):
        train("hoarder", TWO, eval={"episodes": 0})
    assert train({"name": "hoarder", "spare": 0.1}, TWO, steps=3, eval={"episodes": 0}).steps == 3


def test_too_many_large_envs_are_refused_after_the_first_few_which_are_closed(monkeypatch):
    class Large(Walk):
        def __init__(self):
            super().__init__()
            # Fresh pages. malloc may reuse what earlier tests freed, and then the process does not grow.
            self.world = np.frombuffer(mmap.mmap(-1, 2**25 + 4096), np.uint8)
            self.world[:] = 1
            made.append(self)

        def close(self):
            self.world = None

    made = []
    free(monkeypatch, 10**8)
    with pytest.raises(InputError, match=r"env\.num_envs: \d+ more envs would take"):
        make_envs(Large, 16)
    assert len(made) < 8
    assert all(env.world is None for env in made)
    assert len(make_envs(Large, 3)) == 3


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/job/step", {"job/memory.max": "3000", "job/memory.stat": "anon 1000\nfile 1500", "job/step/memory.max": "max"}),
        ("0::/", {"memory.max": "3000", "memory.stat": "anon 1000"}),
        ("5:cpu:/a\n4:memory:/slurm/job", {"memory/slurm/job/memory.limit_in_bytes": "3000", "memory/slurm/job/memory.stat": "total_rss 1000"}),
        ("4:memory:/docker/unseen", {"memory/memory.limit_in_bytes": "3000", "memory/memory.stat": "total_rss 1000"}),
    ],
    ids=["v2 parent", "v2 container", "v1", "v1 container"],
)  # fmt: skip
def test_the_limit_of_a_control_group_counts_less_what_it_holds(own, files, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    assert machine.free_memory() == (2000, "under the memory limit of this container or job")


@pytest.mark.parametrize("variables", [{"MEM_PER_NODE": 10}, {"MEM_PER_CPU": 5, "CPUS_ON_NODE": 2}])
def test_slurms_limit_counts(variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert machine.free_memory() == (0, "under this Slurm job's memory limit")
    assert machine._slurm_limit() == 10 * 2**20


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
def test_the_address_space_limit_counts():
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**8, limits[1]))
    try:
        room, where = machine.free_memory()
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
    assert (room, where) == (pytest.approx(10**8, rel=0.1), "under `ulimit -v`")
