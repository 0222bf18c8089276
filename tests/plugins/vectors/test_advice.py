"""The line that names a faster vector. The clock is a made-up one."""

import pytest

import rlframe
from rlframe import vectors
from rlframe_plugins.vectors import advice
from runs import assert_same_run


@pytest.fixture
def advised(monkeypatch, caplog):
    def train(env_id, *, envs, agent=1e-4, idle=1, steps=10**9, exchange=0, **env):
        """A step of all the envs takes ``envs`` seconds and one of the agent ``agent``, while ``idle`` cores rest."""
        clock = [0.0]

        class Slow:
            @rlframe.hookimpl
            def rlframe_run_start(self, training):
                for name, seconds in ("step", envs), ("step_with", agent):
                    setattr(training.envs, name, taking(seconds, getattr(training.envs, name)))

            @rlframe.hookimpl
            def rlframe_metrics(self, training):
                if training.step >= 400:
                    training.finish()

        def taking(seconds, method):
            def slow(*arguments):
                clock[0] += seconds
                return method(*arguments)

            return slow

        monkeypatch.setattr(advice, "perf_counter", lambda: clock[0])
        monkeypatch.setattr(advice, "_idle_seconds", lambda: idle * clock[0])
        monkeypatch.setattr(advice, "repeat", lambda request, **_: [request() or exchange])
        for name in "WARM_UP_SECONDS", "WATCHED_SECONDS":
            monkeypatch.setattr(advice, name, 20 * (envs + agent))
        monkeypatch.setattr(advice, "TIMED_STEPS", 10)
        monkeypatch.setattr(vectors, "cores", lambda: 2)
        caplog.clear()
        learner = "linear_sarsa" if env_id == "MountainCar-v0" else "q_learning"
        config = {"env": {"id": env_id, "num_envs": 4} | env, "agent": learner, "steps": steps, "log_every": 20}
        run = rlframe.train(config | {"eval": {"episodes": 0}}, hooks=[Slow()], progress=False)
        assert not advice._watches
        return run, caplog.messages

    return train


def test_slow_envs_are_sent_to_workers_and_no_result_changes(advised):
    run, said = advised("FrozenLake-v1", envs=9e-4)
    assert said == [
        "the envs take 90% of the time; with env.vector=subprocess such a run would be about 1.7 times as fast"
    ]
    other, said = advised("FrozenLake-v1", envs=9e-4, agent=1e-2)
    assert not said
    assert_same_run(run, other)


@pytest.mark.parametrize(
    "case", [{"idle": 0}, {"num_envs": 1}, {"steps": 10_000}, {"envs": 8e-5, "agent": 1e-6}], ids=str
)
def test_nothing_is_said_where_workers_would_not_pay(advised, case):
    assert not advised("FrozenLake-v1", **{"envs": 9e-4} | case)[1]


def test_compiled_is_named_only_for_an_env_that_it_takes(advised):
    assert "env.vector=compiled" in advised("MountainCar-v0", envs=9e-4)[1][0]
    wrapped = advised("MountainCar-v0", envs=9e-4, wrappers=["RecordEpisodeStatistics"])
    assert "env.vector=subprocess" in wrapped[1][0]


def test_quick_envs_are_called_back_from_workers(advised):
    said = advised("FrozenLake-v1", envs=5e-5, agent=1e-5, exchange=2e-5, vector="subprocess")[1]
    assert "env.vector=sync" in said[0]
    assert not advised("FrozenLake-v1", envs=5e-4, agent=1e-5, exchange=2e-5, vector="subprocess")[1]
