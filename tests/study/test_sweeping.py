import json
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import pytest

import rlframe
from rlframe.study.sweep_folder import SweepFolder
from runs import assert_same_run, cli
from sweeps import WALK, Inline, assert_same_sweep, inline_sweep

GRID = {"agent.gamma": [0.0, 0.9]}
pytestmark = pytest.mark.usefixtures("without_the_figure")


def test_each_run_is_the_run_that_train_gives():
    sweep = inline_sweep(GRID)
    assert [(run.seed, run.status) for run in sweep.runs] == [(0, "finished"), (1, "finished")] * 2
    alone = rlframe.train(WALK, {"agent.gamma": 0.9, "seed": 1}, progress=False)
    assert_same_run(alone, sweep.runs[3].path)
    assert sweep.variants[1].scores[1] == alone.evaluation.mean_return


def test_the_same_call_trains_only_what_is_missing():
    first = inline_sweep(GRID)
    assert inline_sweep(GRID).path == first.path
    assert Inline.tasks == []
    assert inline_sweep(GRID, seeds=3).path == first.path
    assert Inline.tasks.count("train") == 2
    assert len(inline_sweep({"agent.gamma": [0.9, 0.5]}, out=first.path).variants) == 2
    assert Inline.tasks.count("train") == 2


def test_runs_of_other_settings_are_never_reused():
    inline_sweep(out="sweep")
    assert [run.steps for run in inline_sweep({"steps": 100}, out="sweep").runs] == [100, 100]


@pytest.mark.parametrize("grid", [{"steps": [100, 200]}, {"eval.every": [50, 100]}])
def test_areas_under_curves_of_different_steps_are_not_compared(grid):
    assert inline_sweep(grid, seeds=1).area_comparisons[0].verdict == "no verdict: evaluated at different steps"


def test_a_bad_pairing_is_refused_before_any_run():
    with pytest.raises(rlframe.InputError, match=r"agent: q_learning .* \(in the variant env=CartPole-v1\)"):
        inline_sweep({"env": ["FrozenLake-v1", "CartPole-v1"]})
    assert "train" not in Inline.tasks
    assert not Path("runs").exists()


@pytest.mark.parametrize("disk", [True, False])
def test_a_failed_run_is_reported_spares_the_rest_and_is_resumed(disk):
    mended = Path("mended").absolute()
    faulty = f"env.kwargs={{}},{{fault: raise, at: 150, unless: {mended}}}"
    Path("walk.json").write_text(json.dumps(WALK))
    command = ["sweep", "walk.json", faulty, "launcher=inline", f"launcher.disk={disk}", "--seeds", 1, "--json"]
    result = cli(*command)
    assert result.exit_code == 1
    good, bad = json.loads(result.stdout)["variants"]
    assert (good["finished"], good["interval"], bad["failed"], bad["iqm"]) == (1, None, 1, None)
    (failure,) = rlframe.load_sweep(json.loads(result.stdout)["sweep"]).failures
    assert failure.error == "stopped at step 149: env 0 raised ConnectionError: the simulator is gone"
    assert "toy_envs.py" in (failure.path / "error.txt").read_text()

    mended.mkdir()  # A file that the settings name would count as code.
    assert cli(*command).exit_code == 0
    assert (failure.path / "checkpoints" / f"{149:015d}.safetensors").exists()
    assert not (failure.path / "error.txt").exists()


def test_results_do_not_depend_on_a_shared_disk():
    assert_same_sweep(inline_sweep(GRID, out="a"), inline_sweep(GRID, out="b", launcher=Inline(disk=False)))


def test_a_run_that_kills_every_worker_is_given_up():
    @rlframe.register
    class Doomed(Inline):
        def call(self, task):
            if task.__name__ == "train" and task.__self__.config["seed"] == 0:
                raise rlframe.WorkerLost("its process was killed by signal 9")
            return task()

    sweep = inline_sweep(launcher=Doomed(retries=3))
    assert [run.error for run in sweep.runs] == ["WorkerLost: its process was killed by signal 9", None]
    assert Inline.tasks.count("train") == 4 + 1


@pytest.mark.parametrize("name", ["../../x", "{here}/x", "a/../../../x", "..\\x", "C:x", ".lock", "", "link/x"])
def test_a_worker_cannot_write_outside_its_run(name):
    here = Path.cwd()

    @rlframe.register
    class Stray(Inline):
        def call(self, task):
            return replace(task(), files={name.format(here=here): b"x"})

    run = inline_sweep(out="sweep", seeds=1).runs[0].path
    (run / "result.json").unlink()
    (run / "link").symlink_to(here)
    (failure,) = inline_sweep(out="sweep", seeds=1, launcher=Stray(disk=False)).failures
    assert "not within the run's folder" in failure.error
    assert not list(here.rglob("x"))


def test_a_list_of_seeds_is_not_a_list_of_variants():
    (variant,) = inline_sweep(["seed=4,9"], seeds=None).variants
    assert [run.seed for run in variant.runs] == [4, 9]


def test_a_folder_in_use_is_refused():
    with SweepFolder("sweep").locked(), pytest.raises(rlframe.InputError, match="another process"):
        inline_sweep(out="sweep")
    with pytest.raises(rlframe.InputError, match="holds a single run"):
        inline_sweep(out=rlframe.train(WALK, progress=False).path)


def test_a_finished_variant_is_found_again_under_another_label():
    alone = inline_sweep({"agent.gamma": 0.9}, out="sweep")
    assert inline_sweep(GRID, out="sweep").variants[1].runs[0].path == alone.runs[0].path
    assert Inline.tasks.count("train") == 2


def test_an_infinite_value_keeps_its_name():
    sweep = inline_sweep(["env.kwargs.at=1000,.inf"], seeds=1)
    assert [variant.label for variant in sweep.variants] == ["at=1000", "at=inf"]


def test_a_sweep_must_be_told_the_size_of_a_factorys_vector_env():
    def make():
        return gym.make_vec("FrozenLake-v1", 4, "sync")

    with pytest.raises(rlframe.InputError, match=r"env\.num_envs: should be 4"):
        inline_sweep(env=make, seeds=1)
    assert [run.status for run in inline_sweep({"env.num_envs": 4}, env=make, seeds=1).runs] == ["finished"]
