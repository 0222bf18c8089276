"""A score belongs to the env and the settings that it is reported for."""

import json
import sys
import threading
from functools import partial
from pathlib import Path

import gymnasium as gym
import pytest
from gymnasium import spaces

import rlframe
from rlframe.run import store
from rlframe.run.fingerprint import fingerprint
from rlframe.run.identity import code_identity, differences, factory_identity
from rlframe.wiring.config import load_config
from runs import SMALL_PPO


class Pays(gym.Env):
    """Pays ``g`` a step, for ``length`` steps."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def __init__(self, g=1, length=3):
        self.g, self.length = g, length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, self.g, self.time == self.length, False, {}


gym.register("Pays-v0", Pays)
TINY = {"agent": "q_learning", "steps": 30, "eval": {"episodes": 1}}


def trained(env_config, env=None, **more):
    return rlframe.train(TINY | {"env": env_config} | more, env=env, progress=False)


@pytest.mark.parametrize("own", [None, Pays, partial(gym.make, "Pays-v0")], ids=["id", "class", "partial"])
@pytest.mark.parametrize(
    "other",
    [partial(gym.make, "Pays-v0", g=2), lambda: Pays(2), lambda g=2: Pays(g)],
    ids=["partial", "bare", "default"],
)
def test_another_factorys_env_is_scored_as_it_is(own, other, caplog):
    run = trained({"id": "Pays-v0", "kwargs": {"g": 10}, "max_episode_steps": 2}, own)
    assert rlframe.evaluate(run, env=own).returns == [20]
    assert not caplog.messages
    assert rlframe.evaluate(run, env=other).returns == [6]
    assert "env.kwargs is not applied" in caplog.text


def test_a_held_out_pendulum_scores_as_one_that_was_trained_on():
    config = {"agent": SMALL_PPO | {"lr": 0, "normalize_obs": False}, "steps": 32, "eval": {"episodes": 1}}
    heavy, light = (rlframe.train(config | {"env": {"id": "Pendulum-v1", "kwargs": {"g": g}}}) for g in (10, 2))
    held_out = rlframe.evaluate(heavy, env=partial(gym.make, "Pendulum-v1", g=2))
    assert held_out == light.evaluation != heavy.evaluation


def test_stored_wrappers_go_on_another_factorys_env_only_if_the_policy_needs_them(caplog):
    repeats = trained({"id": "Pays-v0", "wrappers": [{"name": "TimeLimit", "max_episode_steps": 1}]})
    assert rlframe.evaluate(repeats, env=lambda: Pays(2)).returns == [6]
    stacks = trained({"id": "Pays-v0", "wrappers": [{"name": "FrameStackObservation", "stack_size": 2}]})
    assert rlframe.evaluate(stacks, env=lambda: Pays(2)).returns == [6]
    assert "env.wrappers is applied" in caplog.text


def test_a_policy_that_recorded_no_factory_gets_its_settings_unless_the_factory_has_its_own(caplog):
    run = trained({"kwargs": {"g": 10}}, Pays)
    record = store.load(run.path / "policy.safetensors", "policy")
    store.save(Path("old.safetensors"), "policy", {key: record[key] for key in record.keys() - {"factory", "code"}})
    assert rlframe.evaluate("old.safetensors", env=Pays).returns == [30]
    assert "env.kwargs is applied" in caplog.text
    assert rlframe.evaluate("old.safetensors", env=partial(Pays, g=2)).returns == [6]


def test_a_resume_refuses_an_argument_that_was_unset():
    run = trained("Pays-v0")
    with pytest.raises(rlframe.InputError, match=r"env\.kwargs\.g: cannot change"):
        rlframe.resume(run, ["env.kwargs.g=0.1"], steps=60)
    config = run.path / "config.yaml"
    config.write_text(config.read_text().replace("kwargs: {}", "kwargs: {g: 0.1}"))
    with pytest.raises(rlframe.InputError, match=r"env\.kwargs\.g: was changed"):
        rlframe.resume(run, steps=60)


def test_a_resume_refuses_a_factory_for_another_env():
    run = trained({}, partial(gym.make, "Pays-v0", g=10))
    with pytest.raises(rlframe.InputError, match=r"makes Pays-v0 g=2, but the run's env was Pays-v0 g=10"):
        rlframe.resume(run, steps=60, env=partial(gym.make, "Pays-v0", g=2))
    with pytest.raises(rlframe.InputError, match="cannot change from Pays-v0"):
        rlframe.resume(trained("Pays-v0"), steps=60, env=Pays)


def test_a_resume_under_other_code_says_so_and_is_marked(caplog):
    run = trained({}, lambda: Pays(1))
    rlframe.resume(run, env=lambda: Pays(1))
    assert "changed" not in json.loads((run.path / "run.json").read_text())
    assert rlframe.resume(run, env=lambda: Pays(2)).evaluation.returns == [6]
    assert "code of the env, a plugin or a library has changed" in caplog.text
    assert json.loads((run.path / "run.json").read_text())["changed"]


def test_scores_of_different_evaluations_are_never_compared():
    run = trained({"id": "Pays-v0", "kwargs": {"g": -1, "length": 200}}, eval={"episodes": 1, "max_steps": 5})
    assert rlframe.resume(run, ["eval.max_steps=13"]).evaluation.returns == [-13]
    assert store.load(run.path / "best.safetensors", "policy")["eval_return"] == -13
    assert rlframe.evaluate(run, best=True).returns == [-13]


def test_a_target_is_not_met_by_the_score_of_another_evaluation():
    run = trained({"id": "Pays-v0", "kwargs": {"length": 9}}, eval={"episodes": 1, "every": 10, "target_return": 9})
    assert (run.steps, rlframe.resume(run, ["eval.max_steps=5"], steps=50).steps) == (10, 50)


def test_the_parts_of_a_dict_go_by_name():
    class Cue(Pays):
        def __init__(self, names):
            self.observation_space = spaces.Dict([(name, spaces.Discrete(2)) for name in names])

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.cue = int(self.np_random.integers(2))
            return {"cue": self.cue, "decoy": 1 - self.cue}, {}

        def step(self, action):
            return {"cue": 0, "decoy": 0}, float(action == self.cue), True, False, {}

    run = trained({}, partial(Cue, ["cue", "decoy"]), steps=300, eval={"episodes": 10})
    assert rlframe.evaluate(run, env=partial(Cue, ["decoy", "cue"])).mean_return == 1
    assert rlframe.resume(run, steps=301, env=lambda: Cue(["decoy", "cue"])).evaluation.mean_return == 1


def identity(env=None, **config):
    return code_identity(load_config(rlframe.RunConfig, {"env": "Pays-v0", "agent": "q_learning"} | config), env)


def test_the_identity_of_code_follows_what_a_factory_closes_over():
    def factory(g):
        return lambda: Pays(g)

    assert identity(factory(1)) == identity(factory(1), seed=3) != identity(factory(2))
    assert identity(factory([1])) != identity(factory([2]))
    assert identity(factory(threading.Lock())) is None
    assert factory_identity(factory(1)) == factory_identity(factory(1)) != factory_identity(factory(2))


def test_the_identity_of_code_follows_data_files_and_lazy_imports(monkeypatch):
    def make():
        import physics

        return Pays(physics.G)

    monkeypatch.syspath_prepend(Path.cwd())
    seen = set()
    for level, constant in ("a", 1), ("b", 1), ("b", 2), ("b", 2):
        Path("level.txt").write_text(level)
        Path("physics.py").write_text("from constants_of_nature import G")
        Path("constants_of_nature.py").write_text(f"G = {constant}")
        seen.add(code_of(make))
    assert len(seen - {None}) == 3
    assert "physics" not in sys.modules


def code_of(make):
    return code_identity(load_config(rlframe.RunConfig, TINY | {"env": {"kwargs": {"map": "level.txt"}}}), make)


def test_a_fingerprint_ignores_lines_and_the_order_of_sets():
    one, other = ({"__name__": "__main__"} for _ in range(2))
    exec("def f(): return {'a', 'b'}, SCALE", one)
    exec("\n\ndef f():\n    return {'a', 'b'}, SCALE  # A comment.", other)
    one["SCALE"], other["SCALE"] = {1, 9}, {9, 1}
    assert fingerprint(one["f"]) == fingerprint(other["f"]) is not None
    other["SCALE"] = {1, 8}
    assert fingerprint(one["f"]) != fingerprint(other["f"])


def test_differences_are_found_on_either_side():
    before, after = {"a": {"nan": float("nan"), "b": 1}, "c": 1}, {"a": {"nan": float("nan"), "d": None}, "c": True}
    assert list(differences(before, after)) == ["a.b", "a.d", "c"]


class Task:
    def __init__(self, g):
        self.g = g

    def make(self, **options):
        return Pays(**{"g": self.g} | options)


def closing_over(g):
    settings = {"g": g}
    return lambda **options: Pays(**settings | options)


@pytest.mark.parametrize("factory", [lambda g: Task(g).make, closing_over, lambda g: partial(Pays, g=g)])
def test_a_factory_is_known_by_all_that_is_bound_to_it(factory, caplog):
    run = trained({"kwargs": {"length": 1}}, factory(10))
    assert rlframe.evaluate(run, env=factory(10)).returns == [10]
    assert not caplog.messages
    assert rlframe.evaluate(run, env=factory(2)).returns == [6]
    assert "env.kwargs is not applied" in caplog.text
    with pytest.raises(rlframe.InputError, match="other arguments or values"):
        rlframe.resume(run, steps=60, env=factory(2))
    assert rlframe.resume(run, steps=60, env=factory(10)).steps == 60


@pytest.mark.parametrize("change", [{"desc": ["SH", "HG"]}, {"max_episode_steps": 50}])
def test_a_resume_refuses_another_map_or_time_limit(change):
    make = partial(gym.make, "FrozenLake-v1", desc=["SF", "FG"], max_episode_steps=20)
    with pytest.raises(rlframe.InputError, match="but the run's env was"):
        rlframe.resume(trained({}, make), steps=60, env=lambda: make(**change))


def test_a_factory_that_changes_by_itself_is_still_the_same(caplog):
    made = []

    def make(**options):
        made.append(Pays(**options))
        return made[-1]

    run = trained({"kwargs": {"g": 10}}, make)
    assert rlframe.evaluate(run, env=make).returns == rlframe.evaluate(run, env=make).returns == [30]
    assert not caplog.messages
    make()
    assert rlframe.resume(run, steps=60, env=make).steps == 60
