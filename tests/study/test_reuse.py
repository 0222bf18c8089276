"""A run is reused or resumed only if all that produced it is the same. Whatever else is found stays as it is."""

import csv
import json
import os
import re
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import pytest

import rlframe
from rlframe.wiring.registry import add_plugin
from runs import cli, python
from sweeps import WALK, Inline, inline_sweep

RELEASED = Path(__file__).parents[1] / "fixtures" / "97b7bec" / "sweep"
PAYS = """
import gymnasium

class Pays(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {{}}

    def step(self, action):
        return 0, {reward}, True, False, {{}}

gymnasium.registry.pop("Paying-v0", None)
gymnasium.register("Paying-v0", Pays)
"""
pytestmark = pytest.mark.usefixtures("without_the_figure")


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def paying(reward):
    Path("pays.py").write_text(PAYS.format(reward=reward))
    add_plugin("pays.py")
    return WALK | {"env": "Paying-v0"}


@pytest.mark.parametrize("out", [None, "sweep"])
def test_another_factory_gets_its_own_scores(out):
    def score(name):
        sweep = inline_sweep(env=lambda: gym.make(name), seeds=1, out=out)
        return sweep.variants[0].iqm, Inline.tasks.count("train")

    (lake, _), (taxi, trained) = score("FrozenLake-v1"), score("Taxi-v4")
    assert (0 <= lake <= 1, taxi <= -200, trained) == (True, True, 1)
    assert score("FrozenLake-v1") == (lake, 0)


@pytest.mark.parametrize("out", [None, "sweep"])
def test_after_an_edit_to_a_plugin_file_every_seed_is_trained_again(out):
    first = inline_sweep(config=paying(1.0), seeds=1, out=out)
    run, report = files(first.runs[0].path), first.report.read_text("utf-8")
    assert inline_sweep(config=paying(20.0), seeds=2, out=out).variants[0].scores == [20, 20]
    assert files(first.runs[0].path) == run
    assert report in [path.read_text("utf-8") for path in first.path.rglob("report.html")]


def test_an_edit_during_the_sweep_fails_the_later_runs_until_it_is_undone():
    @rlframe.register
    class Editing(Inline):
        def call(self, task):
            if self.tasks.count("train") == 2:
                Path("pays.py").write_text(PAYS.format(reward=20.0))
            return task()

    first, second = inline_sweep(config=paying(1.0), launcher=Editing()).runs
    assert (first.score, second.score, "a file was edited" in second.error) == (1, None, True)
    assert inline_sweep(config=paying(1.0)).variants[0].scores == [1, 1]
    assert Inline.tasks.count("train") == 1


def test_code_that_cannot_be_identified_is_never_reused(monkeypatch):
    monkeypatch.setattr("rlframe.run.identity.fingerprint", lambda *values: None)
    first, second = (inline_sweep(seeds=1, out="sweep").runs[0] for _ in range(2))
    assert (second.status, Inline.tasks.count("train"), first.path.exists()) == ("finished", 1, True)


def more_steps(run):
    rlframe.resume(run, steps=400, progress=False)


def more_steps_before_the_sweep_saw_it_end(run):
    (run / "result.json").unlink()
    more_steps(run)


def another_evaluation_and_back(run):
    for episodes in 3, 10:
        rlframe.resume(run, {"eval.episodes": episodes}, progress=False)


def another_run_in_its_place(run):
    shutil.rmtree(run)
    rlframe.train(WALK, {"agent.gamma": 0.1, "threads": 1, "out": run}, progress=False)


def a_copy_of_another_seed(run):
    shutil.copytree(run.with_name("seed-1"), run, dirs_exist_ok=True)


def only_its_result(run):
    for path in set(files(run)) - {run / "result.json"}:
        path.unlink()


@pytest.mark.parametrize(
    "change",
    [
        more_steps,
        more_steps_before_the_sweep_saw_it_end,
        another_evaluation_and_back,
        another_run_in_its_place,
        a_copy_of_another_seed,
        only_its_result,
    ],
)
def test_a_run_changed_by_hand_is_left_out_kept_and_trained_again(change):
    first = inline_sweep()
    change(first.runs[0].path)
    changed, left_out = files(first.runs[0].path), rlframe.load_sweep(first)
    assert [run.status for run in left_out.runs] == ["unfinished", "finished"]
    assert left_out.runs[0].columns == {}
    assert "no longer have the sweep's settings" in str(left_out)
    again = inline_sweep()
    assert (again.variants[0].scores, [run.steps for run in again.runs]) == (first.variants[0].scores, [200, 200])
    assert Inline.tasks.count("train") == 1
    assert files(first.runs[0].path) == changed
    inline_sweep()
    assert Inline.tasks == []


def test_a_resume_by_hand_that_changes_nothing_is_accepted():
    rlframe.resume(inline_sweep().runs[0].path, progress=False)
    inline_sweep()
    assert Inline.tasks == []


def test_odd_settings_are_recognised_in_the_stored_config():
    odd = {"env.kwargs.unless": ["\\${a}\nseed: 0\n", "1e3", None], "agent.lr": 1e-7}
    assert [run.status for run in inline_sweep(odd, seeds=1).runs] == ["finished"] * 3


SCRIPT = """
import gymnasium, numpy as np, rlframe
from toy_envs import Walk

made, table = [], np.arange(3.0)

class Counted(Walk):
    count = 0

    def __init__(self):
        super().__init__()
        made.append(table.sum())
        Counted.count += 1
        Counted.cached = table

class Plain(gymnasium.Wrapper):
    pass

for name, point in {"Class-v0": Counted, "Name-v0": "__main__:Counted", "Imported-v0": Walk}.items():
    gymnasium.register(name, point)
config = {"env": {"wrappers": ["__main__:Plain"]}, "agent": "q_learning", "steps": 50}
for grid, env in [(["env.id=Class-v0,Name-v0,Imported-v0"], None), ([], lambda: Counted())] * 2:
    print([run.error for run in rlframe.sweep(config, [*grid, "launcher.workers=1"], env=env, seeds=2).failures])
"""


def test_code_is_recognised_in_a_worker_however_it_travels_and_whatever_earlier_runs_left_there():
    result = python("-c", SCRIPT)
    assert result.stdout == "[]\n" * 4, result.stderr
    assert "6 finished before" in result.stderr
    assert "2 finished before" in result.stderr


def test_a_released_sweep_opens_and_reports_the_same_scores():
    shutil.copytree(RELEASED, "sweep")
    result = json.loads(cli("report", "sweep", "--json").stdout)
    released = list(csv.DictReader((RELEASED / "runs.csv").read_text().splitlines()))
    assert [(run["run"], run["score"]) for run in result["runs"]] == [(r["run"], float(r["score"])) for r in released]
    assert [one["iqm"] for one in result["variants"]] == pytest.approx([0.4 / 3, 0.1])
    assert result["runs"][0]["area"] == pytest.approx(0.025)
    assert [variant.plan.eval_every for variant in rlframe.load_sweep("sweep").variants] == [500, 500]


def test_a_released_sweep_leaves_out_a_run_that_was_given_more_steps():
    run = rlframe.load_sweep(shutil.copytree(RELEASED, "sweep")).runs[0]
    rlframe.resume(run.path, steps=2500, progress=False)
    assert [run.status for run in rlframe.load_sweep("sweep").runs] == ["unfinished"] + ["finished"] * 5


def pays(reward):
    """An env class, local like one in a script, that pays what ``reward(env)`` gives."""

    class Pays(gym.Env):
        observation_space = action_space = gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, float(reward(self)), True, False, {}

    return Pays


def scores_and_trainings(env, **options):
    sweep = inline_sweep(config={"agent": "q_learning", "steps": 5}, env=env, **{"seeds": 1} | options)
    return [run.score for run in sweep.runs], Inline.tasks.count("train")


def in_a_file(value):
    Path("data").mkdir(exist_ok=True)
    Path("data", "prices.csv").write_text(str(value))


def as_many_files(value):
    shutil.rmtree("data", ignore_errors=True)
    Path("data").mkdir()
    for index in range(value):
        Path("data", str(index)).touch()


@pytest.mark.parametrize(
    ("write", "read"),
    [
        (in_a_file, lambda _: Path("data", "prices.csv").read_text()),
        (as_many_files, lambda _: len(list(Path("data").glob("*")))),
        (lambda value: os.environ.update(GAIN=str(value)), lambda _: os.getenv("GAIN")),
        (lambda value: Path("robot.xml").write_text("x" * value), lambda _: Path("robot.xml").stat().st_size),
    ],
    ids=["file", "folder", "variable", "file that Python never opens"],
)
def test_runs_are_reused_only_while_what_the_env_reads_is_the_same(write, read, monkeypatch):
    monkeypatch.setenv("GAIN", "0")
    for value, trainings in (1, 1), (1, 0), (7, 1), (7, 0), (1, 0):
        write(value)
        assert scores_and_trainings(pays(read)) == ([value], trainings)


def test_runs_are_not_reused_if_an_input_changed_during_their_sweep(caplog):
    @rlframe.register
    class Repricing(Inline):
        def call(self, task):
            in_a_file(self.tasks.count("train") or 1)
            return task()

    env = pays(lambda _: Path("data", "prices.csv").read_text())
    assert scores_and_trainings(env, seeds=2, launcher=Repricing()) == ([1, 2], 2)
    assert "prices.csv changed during the sweep" in caplog.text
    in_a_file(1)
    assert scores_and_trainings(env, seeds=2) == ([1, 1], 2)


def test_an_envs_own_log_is_no_input():
    def logged(_):
        with Path("episodes.log").open("a") as file:
            return file.write("x")

    assert [scores_and_trainings(pays(logged), seeds=2) for _ in range(2)] == [([1, 1], 2), ([1, 1], 0)]


def test_a_class_attribute_counts_also_if_pydantic_would_own_its_name():
    for gain in 1, 7:
        env = pays(lambda env: env.model_gain)
        env.model_gain = gain
        assert scores_and_trainings(env) == ([gain], 1)


def test_an_env_with_a_compiled_pattern_is_reused():
    def matching(text):
        pattern = re.compile(text)
        return scores_and_trainings(pays(lambda _: bool(pattern.match("a"))))

    assert [matching(text) for text in ("a+", "a+", "b+")] == [([1], 1), ([1], 0), ([0], 1)]


def test_the_object_that_cannot_be_compared_is_named(caplog):
    class Opaque:
        def __reduce_ex__(self, protocol):
            if "rlframe.run.fingerprint" in sys._getframe(1).f_globals["__name__"]:
                raise TypeError
            return int, ()

    held = Opaque()
    scores_and_trainings(pays(lambda _: held is None))
    assert "Opaque, which cannot be compared" in caplog.text
