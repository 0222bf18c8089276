import json
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pytest
from safetensors import safe_open

import rlframe
from rlframe.run import store
from toy_envs import SavedWalk

PATH = Path("state.safetensors")
needs_maps = pytest.mark.skipif(not hasattr(psutil.Process, "memory_maps"), reason="psutil lists no maps here")


def through_a_file(state, kind="checkpoint"):
    store.save(PATH, kind, state)
    return store.load(PATH, kind)


def is_mapped(path):
    return any(str(path.resolve()) in entry.path for entry in psutil.Process().memory_maps())


@pytest.mark.parametrize(
    "array",
    [
        np.array([["north", "süd"], ["", "west"]]),
        np.array([b"ab", b"c"]),
        np.array(["north", "süd"], np.dtypes.StringDType()),
        np.array(["north", None, 3, [1, 2]], object),
        np.array(["2020-02-29"], "datetime64[D]"),
        np.array([1 + 2j]),
        np.array([1.5, 2], ">f4"),
        np.array([1, 2], np.longdouble) / 3,
        np.array([(1, "a", [0.5, 2])], [("id", "i2"), ("name", "U3"), ("place", "f8", 2)]),
        np.zeros((0, 2), "U3"),
        np.zeros((0, 2)),
        np.arange(6).reshape(2, 3).T,
        np.array("alone"),
        np.str_("scalar"),
        np.timedelta64(3, "s"),
        np.float16(0.5),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_an_array_of_any_dtype_comes_back_as_it_was(array):
    loaded = through_a_file({"$packed": array, "$state": np.arange(2)})["$packed"]
    assert (type(loaded), loaded.dtype, loaded.shape) == (type(array), array.dtype, array.shape)
    assert np.all(loaded == array)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({1, 2}, r"envs\.0\.own cannot be saved: it is a set"),
        (np.array(["a", Path()], object), r"envs\.0\.own\.1 cannot be saved: it is a \w*Path"),
        ({3: 4}, "its key 3 is no text"),
        (np.ma.masked_less([1, 2], 2), "masked array"),
    ],
)
def test_what_cannot_be_saved_is_refused_by_its_place(value, message):
    with pytest.raises(rlframe.InputError, match=message):
        store.check([{"own": value}], "envs")


def test_an_env_with_text_in_its_state_is_resumed():
    restored = []

    class Named(SavedWalk):
        def state_dict(self):
            return super().state_dict() | {"names": np.array(["left", "right"])}

        def load_state_dict(self, state):
            super().load_state_dict(state)
            restored.append(state["names"].tolist())

    run = rlframe.train({"agent": "q_learning", "steps": 10, "eval": {"episodes": 0}}, env=Named)
    assert rlframe.resume(run, steps=20, env=Named).steps == 20
    assert restored == [["left", "right"]]


def test_the_header_does_not_grow_with_the_number_of_envs(monkeypatch):
    monkeypatch.setattr(store, "MAX_TENSORS", 10)
    monkeypatch.setattr(store, "MAX_TREE", 1000)
    loaded = through_a_file({"envs": [{"seed": env, "obs": np.float32([env, 1])} for env in range(3000)]})
    assert [(env["seed"], *env["obs"]) for env in loaded["envs"]] == [(env, env, 1) for env in range(3000)]
    assert int.from_bytes(PATH.read_bytes()[:8], "little") < 2000
    with safe_open(PATH, "numpy") as file:
        assert len(json.loads(file.get_tensor("$state").tobytes())["envs"]) == 3000


def test_a_tree_beyond_the_header_limit_of_safetensors_is_saved():
    text = "x" * store.MAX_HEADER
    assert through_a_file({"text": text})["text"] == text


def test_saving_and_resuming_copy_no_large_array():
    table = np.ones(4_000_000)
    tracemalloc.start()
    loaded = through_a_file({"table": table})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(loaded["table"], table)
    assert peak < table.nbytes * (0.1 if store.MAPS_CHECKPOINTS else 1.1)


@needs_maps
def test_a_loaded_policy_holds_on_to_no_file():
    loaded = through_a_file({"table": np.ones(store.SMALL_BYTES)}, "policy")
    assert not is_mapped(PATH)
    assert loaded["table"].all()


@needs_maps
@pytest.mark.parametrize(("size", "maps"), [(9, True), (store.SMALL_BYTES, False)], ids=["small", "on Windows"])
def test_what_an_agent_keeps_of_a_checkpoint_holds_on_to_no_file(size, maps, monkeypatch):
    monkeypatch.setattr(store, "MAPS_CHECKPOINTS", maps)
    kept = through_a_file({"kept": np.ones(size), "buffer": np.ones(store.SMALL_BYTES)})["kept"]
    assert not is_mapped(PATH)
    assert kept.all()


@pytest.mark.parametrize(
    ("member", "message"), [("_stable_baselines3_version", "a Stable-Baselines3 model"), ("data.pkl", "a zip archive")]
)
def test_another_librarys_model_is_named_as_such(member, message):
    with zipfile.ZipFile("model.zip", "w") as archive:
        archive.writestr(member, "2.7.0")
    with pytest.raises(rlframe.InputError, match=f"model.zip is {message}"):
        rlframe.load_policy("model.zip")


def test_no_changed_or_missing_byte_goes_unnoticed():
    state = {"weights": np.float32([1, 2]), "names": np.array(["a"]), "step": 3}
    store.save(PATH, "policy", state)
    content = PATH.read_bytes()
    for at in range(len(content)):
        for damaged in content[:at], content[:at] + bytes([content[at] ^ 16]) + content[at + 1 :]:
            PATH.write_bytes(damaged)
            with pytest.raises(store.Damaged):
                store.load(PATH, "policy")
