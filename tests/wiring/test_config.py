import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from rlframe import InputError, NetworkSpec, RunConfig, Spec, option
from rlframe.wiring.arguments import untagged
from rlframe.wiring.config import load_config
from rlframe.wiring.documents import write_document
from rlframe.wiring.presets import presets

BASE = {"env": "CartPole-v1", "agent": "ppo"}
YAML = "env: CartPole-v1\nagent:\n  name: ppo\n  lr: 3e-4\nsteps: 1e6\n"


def load(*overrides, source=BASE):
    return load_config(RunConfig, source, overrides)


def problems(*overrides, source=BASE):
    with pytest.raises(InputError) as caught:
        load(*overrides, source=source)
    return str(caught.value)


def saved(content, name="config.yaml"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def test_swapping_the_estimator_changes_nothing_else():
    base = load().to_config()
    for override, estimator in [("estimator=td", {"name": "td"}), ("estimator.lam=0.8", {"name": "gae", "lam": 0.8})]:
        assert load(f"agent.{override}").to_config() == base | {"agent": base["agent"] | {"estimator": estimator}}


def test_a_new_name_replaces_a_slot_and_the_same_name_keeps_it():
    source = {"env": "CartPole-v1", "agent": {"name": "ppo", "estimator": {"name": "gae", "lam": 0.5}}}
    for override in ("agent.estimator=td", "agent.estimator.name=td", "agent.estimator={name: td}"):
        assert load(override, source=source).agent.estimator.to_config() == {"name": "td"}
    assert load("agent.estimator=GAE", "agent=PPO", source=source).agent.estimator.lam == 0.5


def test_options_written_for_a_default_plugin_pass_to_a_new_one_as_far_as_it_has_them():
    def source(**network):
        return BASE | {"agent": {"name": "mve", "base": {"network": network}}}

    written = source(hidden=[3], features=5)
    assert load("agent.base.network=mlp", source=written).agent.base.network.hidden == (3,)
    assert load(source=written).agent.base.network.features == 5
    assert "unknown key 'features'" in problems("agent.base.network={name: mlp, features: 6}", source=written)
    assert "unknown key 'hiden'" in problems("agent.base.network=mlp", source=source(hiden=[3]))


def test_an_option_keeps_the_other_options_of_a_default():
    class Holder(Spec):
        network: NetworkSpec = option({"name": "mlp", "activation": "relu"}, "")

    network = load_config(Holder, None, ["network.hidden=[3]"]).network
    assert (network.hidden, network.activation) == ((3,), "relu")


def test_the_order_of_overrides_does_not_matter_for_a_name_and_its_options():
    assert load("agent.gamma=0.5", "env.num_envs=2", "agent=ppo", "env=CartPole-v1", source=None) == load(
        "agent.gamma=0.5", "env.num_envs=2"
    )


def test_an_envs_kwargs_are_not_slots():
    source = BASE | {"env": {"id": "CartPole-v1", "kwargs": {"name": "a", "size": 3}}}
    assert load("env.kwargs.name=b", source=source).env.kwargs == {"name": "b", "size": 3}


@pytest.mark.parametrize(
    "content",
    [YAML, "\ufeff" + YAML, YAML.replace("\n", "\r\n"), "---\n# é\n" + YAML + "\n\n", YAML.replace("ppo", "PPO")],
)
def test_yaml_as_people_save_it(content):
    assert load(source=saved(content, "mon réglage.yaml")) == load("steps=1_000_000", "agent.lr=0.0003")


def test_json_with_tabs_and_a_bom():
    text = "\ufeff" + json.dumps(BASE | {"steps": 1e6}, indent="\t")
    assert load(source=saved(text, "a.json")) == load("steps=1e6")


def test_names_ignore_case_and_dashes():
    assert load("agent=Q-Learning").to_config()["agent"]["name"] == "q_learning"


def test_python_values_of_any_common_type():
    agent = {"name": "ppo", "gamma": np.float32(0.5), "network": {"hidden": np.array([4, 4])}}
    config = load(source=BASE | {"agent": agent, "steps": np.int64(7), "out": Path("a b")})
    assert (config.agent.gamma, config.agent.network.hidden, config.steps, config.out) == (0.5, (4, 4), 7, "a b")
    assert load(source=OmegaConf.create(BASE)) == load() == load(source=load())


def test_a_folder_is_text_whatever_it_looks_like():
    assert load("out=2024.10").out == "2024.10"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("agent=pop", "agent: unknown agent 'pop'"),
        ("agent=ppp", "did you mean 'ppo'?"),
        ("agent.gama=0.9", "agent.gama: unknown key 'gama'; did you mean 'gamma'?"),
        ("env=Cartpole-v1", "env.id: unknown env 'Cartpole-v1'; did you mean 'CartPole-v1'?"),
        ("env=Taxi-v3", "did you mean 'Taxi-v4'?"),
        ("env=nowhere:Thing-v0", "cannot import nowhere"),
        ("agent.gamma=9.9", "agent.gamma: should be less than or equal to 1"),
        ("agent.estimator.lam=95", "agent.estimator.lam: should be less than or equal to 1"),
        ("agent.clip=-0.2", "agent.clip: should be greater than or equal to 0"),
        ("agent.gamma=.nan", "agent.gamma: should be a finite number"),
        ("agent.lr=nan", "agent.lr: should be a finite number"),
        ("agent.lr=yes", "agent.lr: should be a number, not the boolean true"),
        ("steps=true", "steps: should be a number, not the boolean true"),
        ("steps=1.5", "steps: should be a valid integer"),
        ("agent.network.hidden=[true]", "agent.network.hidden: should be a number"),
        ("agent.network.hidden=64,64", "should be a list in brackets"),
        ("agent.lr:0.1", "an override needs `=`, as in agent.lr=0.1"),
        ("seed=", "seed: has no value"),
        ("seed=010", "seed: YAML reads 010 in base 8"),
        ("agent.buffer=replay", "agent.buffer: needs a rollout buffer, but 'replay' is a replay buffer"),
        ("env.wrappers=[TimeAwareObservatio]", "env.wrappers.0: unknown wrapper"),
        ("env.wrappers=[os:system]", "is not a subclass of gymnasium's Wrapper"),
        ("device=gpu", "device: should be auto, cpu, cuda"),
    ],
)
def test_a_mistake_is_named_by_its_path(override, message):
    assert message in problems(override)


def test_every_mistake_is_listed_at_once():
    listed = problems("oops", "env=Nope-v0", "agent.gamma=2", "agent.estimator.lam=2", "stesp=1").splitlines()
    assert {line.split(":")[0] for line in listed} == {"oops", "env.id", "agent.gamma", "agent.estimator.lam", "stesp"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("5", "should hold a mapping"),
        ("", "should hold a mapping"),
        ("- a", "should hold a mapping"),
        ("env: [", "invalid YAML"),
        ("env:\n\tid: a", r"line 2, '\tid: a'"),
        ("env:\n  id:\xa0a", "no-break space on line 2"),
        ("env: a\nenv: b", "duplicate key env"),
        ("env: !!python/object/apply:os.getcwd []", "invalid YAML"),
        (YAML.encode("utf-16"), "not UTF-8"),
        ("# " + "x" * 1_000_000, "larger than 1 MB"),
        ("a: " + "[" * 100_000, "32 levels"),
        ("a: &a " + "x" * 400_000 + "\nb: [*a, *a, *a]", "larger than 1 MB"),
        ("a0: xxxxxxxxx\n" + "".join(f"a{n + 1}: " + f"${{a{n}}}" * 9 + "\n" for n in range(9)), "1 MB"),
        ("a: " + "x" * 400_000 + "\nb: ${a}${a}", "1 MB after interpolation"),
        ("a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)), "10,000"),
        ("a: &a [*a]", "part of its own value"),
        ("a: !!bool maybe", "invalid YAML"),
        ("a: ${b}\nb: ${a}", "refers to itself"),
        ("a: ${nowhere}", "a: refers to nowhere"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_file_that_is_no_config_is_refused(content, message):
    assert message in problems(source=saved(content))


def test_depth_is_limited_to_exactly_32():
    def nested(levels):
        return "env.kwargs" + ".a" * (levels - 2) + "=1"

    assert load(nested(32))
    assert "32 levels" in problems(nested(33))


def test_references_are_expanded():
    assert load("agent.gamma=0.5", "agent.estimator.lam=${agent.gamma}").agent.estimator.lam == 0.5


def test_a_reference_may_replace_a_schedule():
    assert (
        load(
            "agent=q_learning", "agent.lr=0.3", "agent.epsilon={end: 0}", "agent.epsilon=${agent.lr}"
        ).agent.epsilon.end
        is None
    )


def test_none_is_null_unless_it_is_quoted():
    source = saved("env: {id: CartPole-v1, kwargs: {é: None, b: 'None'}}\r\nagent: ppo\r\nthreads: None")
    assert load("env.kwargs.c=None", source=source).env.kwargs == {"é": None, "b": "None", "c": None}


def test_the_environment_reaches_only_the_folder(monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    assert load("out=${oc.env:SECRET}/run").out == "hunter2/run"
    assert "hunter2" not in str(load("out=${oc.env:SECRET}").stored())
    for overrides in (
        ["env.kwargs.key=${oc.env:SECRET}"],
        ["env.kwargs.key='${ oc.env:SECRET}'"],
        ["out=${oc.env:SECRET}", "env.kwargs.key=${out}"],
        ["env.kwargs.key=${oc.decode:${oc.env:SECRET}}"],
        ["env.kwargs.r=oc.env", "env.kwargs.key=${${env.kwargs.r}:SECRET}"],
        [r"env.kwargs.key=\\${oc.env:SECRET}"],
    ):
        assert "hunter2" not in problems(*overrides)


@pytest.mark.parametrize("name", presets())
def test_every_preset_is_valid(name):
    assert load(source=name.upper()).steps > 0


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12)
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=5), inner), max_leaves=6
)
keys = st.sampled_from(["env", "env.kwargs", "env.wrappers", "agent", "agent.lr", "agent.estimator", "eval", "steps"])


@given(keys, values)
def test_any_value_gives_a_config_or_an_input_error(key, value):
    try:
        config = load_config(RunConfig, BASE, {key: value})
    except InputError as error:
        assert error.problems  # noqa: PT017
    else:
        assert load(source=config) == config


@given(keys, st.text("ab01.,:{}[]$'\"\\ -#&*!?", max_size=12))
def test_any_override_gives_a_config_or_an_input_error(key, text):
    try:
        assert load(f"{key}={text}").steps > 0
    except InputError as error:
        assert error.problems  # noqa: PT017


@given(
    st.floats(0, 1),
    st.floats(0, 1e3),
    st.text("a\\${}:é\n 01", max_size=8) | st.sampled_from(["010", "1e3", "no", "None"]),
)
def test_a_stored_config_loads_as_itself(gamma, lr, text):
    config = RunConfig(
        env={"id": "CartPole-v1", "kwargs": {"note": text}},
        agent={"name": "ppo", "gamma": gamma, "lr": {"start": lr, "end": 0}},
        eval={"every": 5},
    )
    assert load(source=saved(write_document(config.stored()))) == config


@pytest.mark.parametrize(
    ("schedule", "halfway", "last"),
    [
        ("0.3", 0.3, 0.3),
        ("{start: 1, end: 0}", 0.5, 0),
        ("{start: 1, end: 0, fraction: 0.5}", 0, 0),
        ("{start: 1, end: 0, steps: 2000}", 0.75, 0.5),
        ("{start: 1, end: 0.01, shape: exponential}", 0.1, 0.01),
    ],
)
def test_schedules(schedule, halfway, last):
    lr = load(f"agent.lr={schedule}").agent.lr
    assert math.isclose(lr.at(500, 1000), halfway)
    assert math.isclose(lr.at(1000, 1000), last)


@pytest.mark.parametrize(
    ("old", "new"), [((1, 2), {"x": 3}), ({1: 2}, {"x": 3}), ({1: 2}, {3: 4}), ((1, 2), Path("a"))]
)
def test_an_argument_that_yaml_has_no_form_for_is_replaced_whole(old, new):
    config = load(("env.kwargs.goal", new), source=BASE | {"env": {"id": "CartPole-v1", "kwargs": {"goal": old}}})
    assert untagged(config.env.kwargs) == {"goal": new}


@pytest.mark.parametrize("tag", ["{$dtype: foo}", "{$tuple: 3}", "{$array: [300], dtype: uint8}", "{$items: [[1]]}"])
@pytest.mark.parametrize("override", ["env.kwargs.x=%s", "env.wrappers=[{name: ClipReward, min_reward: %s}]"])
def test_a_mistyped_tag_is_named(override, tag):
    with pytest.raises(InputError, match=r"env\.(kwargs|wrappers): has a \$ tag that cannot be read"):
        load(override % tag)


def test_text_over_a_schedule_is_a_number_and_no_name():
    schedule = "agent.lr={start: 0.1, end: 0}"
    assert load(schedule, ("agent.lr", "3e-4")) == load("agent.lr=3e-4")
    assert problems(schedule, "agent.lr=1/2") == problems("agent.lr=1/2")


def test_a_lone_item_is_shown_in_its_brackets():
    with pytest.raises(InputError, match=r"as in \[csv\]"):
        load("loggers=csv")


def test_a_number_without_digits_is_refused():
    with pytest.raises(InputError, match="seed: invalid YAML"):
        load_config(RunConfig, BASE, ["seed=0x_"])


def test_yaml_reads_numbers_dates_anchors_and_paths_as_their_writer_meant():
    kwargs = """
    g: -.5
    small: .5e-3
    day: 2024-01-31
    base: &base {a: 1, b: 2}
    merged: &merged {<<: *base, b: 3}
    again: {<<: *merged}
    file: !!python/object/apply:pathlib.PosixPath [maps, a.txt]
    last: ${.list[-1]}
    list: [1, 2]"""
    assert load(source=saved(f"agent: ppo\nenv:\n  id: CartPole-v1\n  kwargs:{kwargs}")).env.kwargs == {
        "g": -0.5,
        "small": 0.0005,
        "day": "2024-01-31",
        "base": {"a": 1, "b": 2},
        "merged": {"a": 1, "b": 3},
        "again": {"a": 1, "b": 3},
        "file": "maps/a.txt",
        "last": 2,
        "list": [1, 2],
    }


def test_a_variable_in_the_folder_may_have_a_default(monkeypatch):
    monkeypatch.delenv("SCRATCH", raising=False)
    assert load("out=${oc.env:SCRATCH,/tmp}/run").out == "/tmp/run"
    assert "'SCRATCH' is not set" in problems("out=${oc.env:SCRATCH}")


def test_a_subclass_changes_a_default_alone():
    class Base(Spec):
        count: int = option(1, "How many.", ge=1)
        network: NetworkSpec = option("mlp", "Which.")

    class Changed(Base):
        count = 5
        network = option({"name": "mlp", "hidden": [3]})

    class Further(Changed):
        count: int = 6

    assert (Base().count, Changed().count, Further().count, Further().network.hidden) == (1, 5, 6, (3,))
    assert Further.model_fields["count"].description == "How many."
    with pytest.raises(InputError, match="count: should be greater than or equal to 1"):
        Further.from_config({"count": 0})


def test_merging_goes_by_a_fields_type_and_not_by_its_keys():
    class Holder(Spec):
        table: dict = option({}, "Plain data, with keys that look like a slot's and a schedule's.")
        kwargs: NetworkSpec = option("mlp", "A slot, with the name of an env's plain data.")

    source = {"table": {"name": "a", "env": "x", "end": 1}, "kwargs": {"name": "auto", "features": 9}}
    holder = load_config(Holder, source, ["table.name=b", "table.env.size=2", "kwargs.name=mlp"])
    assert holder.table == {"name": "b", "env": {"size": 2}, "end": 1}
    assert holder.kwargs.to_config()["name"] == "mlp"
