"""Both sides of the guide's tables, against the two libraries."""

import inspect
import shlex
from functools import reduce
from operator import attrgetter, getitem

import pytest
import sb3_contrib
import stable_baselines3 as sb3
from stable_baselines3.common import callbacks, env_util, evaluation, monitor, vec_env

import rlframe
from pages import code_in, rows, spans
from rlframe.wiring.config import load_config

PAGE = "from-sb3.md"
ON_POLICY = {"PPO": sb3.PPO, "A2C": sb3.A2C, "TRPO": sb3_contrib.TRPO}
OFF_POLICY = {"DQN": sb3.DQN, "DDPG": sb3.DDPG, "TD3": sb3.TD3, "SAC": sb3.SAC}
PEERS = ON_POLICY | OFF_POLICY
GROUPS = {"ALL": PEERS, "ON-POLICY": ON_POLICY, "OFF-POLICY": OFF_POLICY}
every_algorithm = pytest.mark.parametrize("name", PEERS)

IN_OUR_WORDS = {
    ("A2C", "use_rms_prop", True): [{"name": "rmsprop", "decay": 0.99, "eps": None}],
    ("A2C", "rms_prop_eps", 1e-5): [None],  # The agent's own, which is 1e-5.
    ("DDPG", "action_noise", None): [{"name": "gaussian"}, 0, 0.15],
    ("TD3", "action_noise", None): [{"name": "gaussian"}, 0, 0.15],
    ("SAC", "ent_coef", "auto"): [1, True],
    ("SAC", "target_entropy", "auto"): [None],
    ("SAC", "target_update_interval", 1): [None],
}


def parameters(cls):
    return {name: one.default for name, one in inspect.signature(cls).parameters.items() if not name.startswith("_")}


def pairs(section, name):
    """SB3's options and ours, in each row that is about this algorithm."""
    for theirs, ours, algorithms, *_ in rows(PAGE, section):
        members = [member for word in algorithms.upper().split(", ") for member in GROUPS.get(word, [word])]
        assert set(members) <= set(PEERS)
        if name in members:
            yield code_in(theirs), code_in(ours)


def at(config, key):
    value = reduce(getitem, key.split("."), config)
    is_constant = isinstance(value, dict) and "start" in value and value.get("end") is None
    return value["start"] if is_constant else value


@every_algorithm
def test_options_exist_on_both_sides(name):
    config, peer = rlframe.build("agent", name).to_config(), PEERS[name]
    for section, cls in ("Options", peer), ("Networks", peer.policy_aliases["MlpPolicy"]):
        for theirs, ours in pairs(section, name):
            assert set(theirs) <= set(parameters(cls))
            for key in ours:
                at(config, key)


@every_algorithm
def test_none_of_sb3s_options_is_left_out(name):
    elsewhere = set(spans(PAGE)) - {option for row in rows(PAGE, "Options") for option in code_in(row[0])}
    translated = {option for theirs, _ in pairs("Options", name) for option in theirs}
    assert set(parameters(PEERS[name])) - translated - elsewhere == ({"action_noise"} if name == "SAC" else set())


@every_algorithm
def test_the_overrides_give_sb3s_defaults(name):
    overrides = shlex.split(code_in(dict(rows(PAGE, "Defaults"))[name])[0])
    config = load_config(rlframe.RunConfig, {"env": "Pendulum-v1"}, overrides).agent.to_config()
    assert config["name"] == name.lower()
    assert not config["normalize_obs"]
    assert not config.get("normalize_reward")
    for (option, *others), ours in pairs("Options", name):
        if not others:  # Those rows are about classes.
            default = parameters(PEERS[name])[option]
            assert [at(config, key) for key in ours] == IN_OUR_WORDS.get((name, option, default), [default]), option
    layers = PEERS[name]("MlpPolicy", "CartPole-v1" if name == "DQN" else "Pendulum-v1", device="cpu").policy.net_arch
    assert config["network"]["hidden"] == (layers["pi"] if name in ON_POLICY else layers)


@pytest.mark.parametrize(
    "section", ["Envs and VecNormalize", "Callbacks and logging", "Saving and loading", "What is missing"]
)
def test_sb3_has_what_the_page_names(section):
    known = {option: None for peer in PEERS.values() for option in parameters(peer)}
    for module in sb3, sb3_contrib, callbacks, env_util, evaluation, monitor, vec_env:
        known |= vars(module)
    for theirs, _ in rows(PAGE, section):
        for name in code_in(theirs):
            owner, _, member = name.partition(".")
            assert owner in known
            assert not member or attrgetter(member)(known[owner])
