import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

import rlframe
from rlframe import errors
from rlframe.run import store
from rlframe.wiring import registry
from runs import SMALL_PPO, SMALL_SAC, tensors
from toy_envs import Counter, SavedWalk, Walk


def walk(fault, **env):
    kwargs = {"fault": fault, "at": 130, "unless": "mended"}
    return {
        "env": {"id": "toy_envs:Walk-v0", "kwargs": kwargs} | env,
        "agent": "q_learning",
        "steps": 400,
        "out": "run",
    }


def saved_step():
    return store.load(Path("run/policy.safetensors"), "policy")["step"]


@pytest.mark.parametrize(
    ("fault", "vector", "message"),
    [
        ("raise", "sync", "env 0 raised ConnectionError: the simulator is gone"),
        ("raise", "subprocess", "env 0 raised ConnectionError"),
        ("exit", "subprocess", "worker process died"),
    ],
)
def test_an_exception_from_the_env_loses_nothing(fault, vector, message, caplog):
    with pytest.raises(rlframe.RunError, match=rf"step 129: .*{message}.*rlframe resume"):
        rlframe.train(walk(fault, vector=vector))
    assert saved_step() == 129
    Path("mended").touch()
    assert rlframe.resume("run").steps == 400
    assert "start new episodes" in caplog.text


def test_a_failed_evaluation_is_done_again_on_resume(caplog):
    config = walk("raise") | {"steps": 100, "eval": {"episodes": 200}}
    with pytest.raises(rlframe.RunError, match="in evaluation"):
        rlframe.train(config)
    Path("mended").touch()
    assert len(rlframe.resume("run").evaluation.returns) == 200
    assert not caplog.messages


def test_a_hook_that_raises_loses_nothing():
    class Broken:
        @rlframe.hookimpl
        def rlframe_evaluation(self):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        rlframe.train(walk("raise") | {"eval": {"every": 60}}, hooks=[Broken()])
    assert saved_step() == 60


def test_a_nan_in_an_evaluation_env_loses_nothing():
    with pytest.raises(rlframe.RunError, match="in evaluation, the reward of env 0 is nan"):
        rlframe.train(walk("nan") | {"steps": 100, "eval": {"episodes": 200}})
    assert saved_step() == 100


def test_a_reward_that_is_not_finite_stops_the_run_and_overwrites_nothing():
    with pytest.raises(rlframe.RunError, match="step 129: the reward of env 0 is nan"):
        rlframe.train(walk("nan"), ["checkpoint_every=50"])
    assert saved_step() == 100


@pytest.mark.parametrize("bad_at", [0, 5])
def test_an_observation_that_is_not_finite_names_its_env(bad_at):
    def make(faults=iter([None, bad_at])):  # noqa: B008
        at = next(faults)
        return gym.wrappers.TransformObservation(Counter(9), lambda obs: np.where(obs == at, np.inf, obs), None)

    with pytest.raises(rlframe.RunError, match="the observation of env 1 is inf"):
        rlframe.train({"env": {"num_envs": 2}, "agent": SMALL_PPO, "eval": {"episodes": 0}}, env=make)


@pytest.mark.parametrize("agent", [SMALL_PPO, SMALL_SAC], ids=["ppo", "sac"])
def test_a_loss_that_is_not_finite_stops_the_run_and_overwrites_nothing(agent):
    class Poison:
        @rlframe.hookimpl
        def rlframe_checkpoint(self, training):
            self.good = tensors("run")
            critic = getattr(training.agent, "critic", None) or training.agent.critics
            next(critic.parameters()).detach().fill_(np.nan)

    poison, config = Poison(), {"env": "Pendulum-v1", "agent": agent, "checkpoint_every": 50, "out": "run"}
    with pytest.raises(rlframe.RunError, match=r"step (51|64): the agent's \w+_loss is nan"):
        rlframe.train(config, hooks=[poison])
    assert tensors("run") == poison.good


@pytest.mark.parametrize(("num_envs", "vector"), [(1, "sync"), (2, "sync"), (2, "subprocess"), (2, "native")])
def test_an_env_that_exits_with_0_fails_the_run_and_loses_nothing(num_envs, vector):
    class Quits(Walk):
        def step(self, action):
            return sys.exit(0) if next(self.steps) > 100 else super().step(action)

    make = (lambda: gym.vector.SyncVectorEnv([Quits] * 2)) if vector == "native" else Quits
    config = {"env": {"num_envs": num_envs, "vector": vector}, "agent": "q_learning", "out": "run"}
    with pytest.raises(rlframe.RunError, match=r"called sys.exit\(0\)"):
        rlframe.train(config, env=make)
    assert saved_step() == 50 * num_envs


@pytest.mark.parametrize("num_envs", [1, 2])
def test_a_reward_that_is_a_vector_is_named(num_envs):
    class Several(Walk):
        def step(self, action):
            return 0, np.ones(3), False, False, {}

    with pytest.raises(rlframe.RunError, match=r"the reward has the shape \(3,\), but must be one number"):
        rlframe.train({"env": {"num_envs": num_envs}, "agent": "q_learning"}, env=Several)


def test_a_factory_that_fails_names_the_cause():
    class LikeSuperSuits(gym.vector.VectorEnv):
        num_envs, observation_space, action_space = 2, Walk.observation_space, Walk.action_space

    def asserting(size=1):
        exec(compile("assert size > 3", "world.py", "exec"))  # pytest would give this file's asserts a message.

    Path("world.py").write_text("assert size > 3")
    with pytest.raises(rlframe.InputError, match=r"AssertionError: `assert size > 3` \(world.py, line 1\)"):
        rlframe.train({"agent": "q_learning"}, env=asserting)
    with pytest.raises(rlframe.InputError, match=r"has no single_observation_space.*SuperSuit"):
        rlframe.train({"agent": "q_learning"}, env=LikeSuperSuits)


def test_an_env_whose_state_cannot_be_saved_is_refused_before_training():
    class Opaque(SavedWalk):
        def state_dict(self):
            return {"handle": object()}

    with pytest.raises(rlframe.InputError, match="handle"):
        rlframe.train({"agent": "q_learning", "out": "run"}, env=Opaque)
    assert not Path("run").exists()


def test_printed_commands_are_quoted_for_the_systems_shell(monkeypatch):
    words = ["rlframe", "resume", "my runs/first"]
    assert errors.shell_command(words) == "rlframe resume 'my runs/first'"
    monkeypatch.setattr(errors, "os", SimpleNamespace(name="nt"))
    assert errors.shell_command(words) == 'rlframe resume "my runs/first"'


class TestAStrangersRun:
    @pytest.fixture(autouse=True)
    def run(self, monkeypatch):
        rlframe.train({"env": "FrozenLake-v1", "agent": "q_learning", "steps": 10, "out": "gift"})
        Path("gift/payload.py").write_text("open('executed', 'w')")
        monkeypatch.syspath_prepend(Path.cwd())
        monkeypatch.syspath_prepend(Path("gift").absolute())
        yield
        assert not Path("executed").exists()
        sys.modules.pop("gift", None)

    def edit(self, old, new):
        """In a run that has no checkpoint, nothing contradicts the config."""
        shutil.rmtree("gift/checkpoints")
        Path("gift/policy.safetensors").rename("policy.safetensors")
        path = Path("gift/config.yaml")
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    @pytest.mark.parametrize("module", ["payload", "gift.payload"])
    def test_imports_nothing_from_its_folder(self, module):
        self.edit("id: Frozen", f"id: {module}:Frozen")
        with pytest.raises(rlframe.InputError, match="run's own folder"):
            rlframe.resume("gift")
        policy = store.load(Path("policy.safetensors"), "policy")
        policy["config"]["env"]["wrappers"] = [{"name": f"{module}.Wrapper"}]
        store.save(Path("gift/policy.safetensors"), "policy", policy)
        with pytest.raises(rlframe.InputError, match="run's own folder"):
            rlframe.evaluate("gift")
        assert rlframe.load_policy("gift")(0) in range(4)

    @pytest.mark.parametrize("vector", ["sync", "subprocess"])
    def test_imports_nothing_through_an_envs_own_arguments(self, vector):
        policy = store.load(Path("gift/policy.safetensors"), "policy")
        kwargs = {"env": "gift.payload:FrozenLake-v1"}
        policy["config"]["env"] |= {"id": "rlframe/Model-v0", "kwargs": kwargs, "vector": vector}
        store.save(Path("gift/policy.safetensors"), "policy", policy)
        with pytest.raises(rlframe.InputError, match="run's own folder"):
            rlframe.evaluate("gift")

    @pytest.mark.parametrize("vector", ["sync", "subprocess"])
    def test_imports_nothing_while_it_plays(self, vector):
        def make():
            return gym.wrappers.TransformAction(gym.make("FrozenLake-v1"), lambda _: __import__("pay" + "load"), None)

        policy = store.load(Path("gift/policy.safetensors"), "policy")
        policy["config"]["env"]["vector"] = vector
        store.save(Path("gift/policy.safetensors"), "policy", policy)
        with pytest.raises(rlframe.RunError, match="run's own folder"):
            rlframe.evaluate("gift", env=make)

    def test_imports_nothing_from_the_folders_around_it(self):
        policy = store.load(Path("gift/policy.safetensors"), "policy")
        policy["config"]["env"]["id"] = "gift.payload:FrozenLake-v1"
        Path("gift/variant/seed-0").mkdir(parents=True)
        store.save(Path("gift/variant/seed-0/policy.safetensors"), "policy", policy)
        with pytest.raises(rlframe.InputError, match=r"^env.id: gift.payload would be .* --plugin gift.payload"):
            rlframe.evaluate("gift/variant/seed-0")

    @pytest.mark.parametrize("command", ["train", "sweep"])
    def test_imports_nothing_when_its_config_is_trained_again(self, command):
        self.edit("id: Frozen", "id: gift.payload:Frozen")
        with pytest.raises(rlframe.InputError, match="run's own folder"):
            getattr(rlframe, command)("gift/config.yaml")

    @pytest.mark.parametrize("package", ["my_envs", "gift"])
    def test_imports_the_users_own_package_and_a_file_that_is_given_as_a_plugin(self, package):
        Path(package).mkdir(exist_ok=True)
        Path(package, "trusted.py").touch()
        if package == "gift":
            registry.add_plugin("gift/trusted.py")
        self.edit("id: Frozen", f"id: {package}.trusted:Frozen")
        assert rlframe.train("gift/config.yaml").steps == 10
        for name in package, f"{package}.trusted", "trusted":
            sys.modules.pop(name, None)

    def test_leaves_imports_as_they_were(self):
        before = list(sys.meta_path)
        rlframe.evaluate("gift")
        assert sys.meta_path == before

    def test_calls_only_wrapper_classes(self):
        self.edit("wrappers: []", "wrappers: [{name: 'builtins:print', end: executed}]")
        with pytest.raises(rlframe.InputError, match="not a subclass of gymnasium's Wrapper"):
            rlframe.resume("gift")

    def test_reads_no_environment_variable(self):
        self.edit("kwargs: {}", "kwargs: {key: '${oc.env:HOME}'}")
        with pytest.raises(rlframe.InputError, match="no secret"):
            rlframe.resume("gift")

    def test_unpickles_nothing(self):
        Path("gift/policy.safetensors").write_bytes(b"cbuiltins\nopen\n(Vexecuted\nVw\ntR.")
        with pytest.raises(rlframe.InputError, match="damaged"):
            rlframe.load_policy("gift")
