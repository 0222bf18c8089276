"""The GRU and the LSTM, against torch's and sb3-contrib's, and in every agent."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

import rlframe
from on_policy import AGENTS, make_agent
from rlframe.testing import updates
from rlframe.testing.walk import Walk
from rlframe_plugins.policy_gradient import PPO
from runs import Crash, CrashAfter, assert_same_run

GRU = {"name": "gru", "size": 4, "head": {"hidden": [4]}}
ON = {"rollout_steps": 10, "sequence_length": 3, "network": {"hidden": []}, "memory": GRU}
OFF = ON | {"warmup_steps": 30, "batch_size": 6, "burn_in": 2, "train_every": 8}
del OFF["rollout_steps"]
VECTOR, THREE, BOUNDED = spaces.Box(-1, 1, (3,)), spaces.Discrete(3), spaces.Box(0, 10, (2,))
MIXED = spaces.Dict({"view": spaces.Box(0, 255, (8, 8, 3), np.uint8), "gear": spaces.Discrete(3)})


def walk(observations=VECTOR, actions=THREE, masked=False):
    return lambda: Walk(observations, actions, masked, None)


def train(agent, out, env, hooks=(), **config):
    settings = {"agent": agent, "env": {"num_envs": 2}, "steps": 80, "out": out, "eval": {"episodes": 2}}
    return rlframe.train(settings | {"executor": "eager", "threads": 1} | config, env=env, hooks=hooks, progress=False)


def pairs(cell, torchs, suffix=""):
    for ours, theirs in ("from_input", "ih"), ("from_state", "hh"):
        for kind in "weight", "bias":
            yield getattr(getattr(cell, ours), kind), getattr(torchs, f"{kind}_{theirs}{suffix}")


@pytest.mark.parametrize("name", ["gru", "lstm"])
def test_a_cell_is_torchs(name):
    torch.manual_seed(0)
    cell, theirs = rlframe.build("memory", {"name": name, "size": 4}).build(3), getattr(torch.nn, name.upper())(3, 4)
    for own, other in pairs(cell, theirs, "_l0"):
        other.data.copy_(own)
    x, zeros = torch.randn(5, 2, 3), torch.zeros(5, 2, cell.state_size)
    torch.testing.assert_close(cell.unroll(x, zeros[0], zeros[..., 0].bool(), zeros)[0], theirs(x)[0])


class Encoder(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 8)
        self.linear = torch.nn.Linear(space.shape[0], 8)

    def forward(self, obs):
        return self.linear(obs)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_ppo_with_an_lstm_updates_as_recurrent_ppo_does(env, monkeypatch):
    """Over two rollouts, so that one begins in mid-episode, and with both terminations and time limits."""
    envs = make_vec_env(env, 3, seed=0, env_kwargs={"max_episode_steps": 13})
    extractor = {"features_extractor_class": Encoder, "share_features_extractor": False}
    policy = {"lstm_hidden_size": 8, "net_arch": [5], **extractor}
    options = {"n_steps": 16, "batch_size": 48, "n_epochs": 3, "ent_coef": 0.01, "learning_rate": 3e-3}
    peer = RecurrentPPO("MlpLstmPolicy", envs, seed=0, policy_kwargs=policy, **options)
    memory = {"name": "lstm", "size": 8, "head": {"hidden": [5]}, "skip": False, "last_action": False}
    config = {"name": "ppo", "rollout_steps": 16, "batch_size": 48, "epochs": 3, "entropy_weight": 0.01, "lr": 3e-3}
    config |= {"memory": memory, "network": {"hidden": []}}
    agent, net = make_agent(config, envs.action_space, envs.observation_space, 3), peer.policy

    alike = [(agent.policy.head.log_std, net.log_std)] if env == "Pendulum-v1" else []
    for ours, encoder, lstm, hidden, last in (
        (agent.policy.network, net.pi_features_extractor, net.lstm_actor, net.mlp_extractor.policy_net, net.action_net),
        (agent.critic, net.vf_features_extractor, net.lstm_critic, net.mlp_extractor.value_net, net.value_net),
    ):
        alike += zip(ours.encoder.parameters(), encoder.parameters(), strict=True)
        alike += zip(ours.head.parameters(), [*hidden.parameters(), *last.parameters()], strict=True)
        alike += pairs(ours.memory, lstm, "_l0")
    for own, other in alike:
        own.data.copy_(other.data)
    start, endings = [own.clone() for own, _ in alike], set()

    def follow(step, _):
        obs, dones, infos = peer._last_obs, step["dones"], step["infos"]
        next_obs = np.stack(
            [info.get("terminal_observation", x) for info, x in zip(infos, step["new_obs"], strict=True)]
        )
        truncated, rows = np.array([info["TimeLimit.truncated"] for info in infos]), np.arange(3)
        endings.update(truncated[dones].tolist())
        agent.act(obs, explore=True)
        reward = step["rewards"].copy()
        agent.observe(rlframe.Transition(obs, step["actions"], reward, next_obs, dones & ~truncated, truncated, rows))
        agent.begin_episodes(rows[dones])
        return True

    monkeypatch.setattr(np.random, "randint", lambda _: 0)  # The peer cuts one sequence in two, at a random step.
    agent.begin_episodes(np.arange(3))
    peer.learn(96, callback=follow)
    assert endings == ({True} if env == "Pendulum-v1" else {True, False})
    for (own, other), first in zip(alike, start, strict=True):
        assert (own - first).abs().max() > 1e-3
        torch.testing.assert_close(own, other, rtol=0, atol=2e-5)


def on_policy(name, **options):
    return {"name": name, **ON, **({"rollout_steps": 1} if name == "actor_critic" else {}), **options}


PAIRINGS = {
    **{name: (on_policy(name), walk(masked=True)) for name in AGENTS if name != "a3c"},
    **{x: (on_policy("ppo", estimator=x), walk()) for x in ("monte_carlo", "td", "n_step", "vtrace", "episode_return")},
    "shared": (on_policy("ppo", shared_network=True, batch_size=7), walk(MIXED, BOUNDED)),
    "multi_discrete": (on_policy("ppo", memory=GRU | {"name": "lstm"}), walk(actions=spaces.MultiDiscrete([2, 3]))),
    "dqn": ({"name": "dqn", **OFF, "double": True, "dueling": True}, walk(MIXED, masked=True)),
    "c51": ({"name": "c51", **OFF, "buffer": {"name": "prioritized", "n_step": 3}}, walk(masked=True)),
    "ddpg": ({"name": "ddpg", **OFF, "normalize_obs": True}, walk(actions=BOUNDED)),
    "td3": ({"name": "td3", **OFF, "buffer": {"name": "prioritized", "capacity": 25}}, walk(actions=BOUNDED)),
    "sac": ({"name": "sac", **OFF, "memory": GRU | {"last_reward": True}}, walk(MIXED, BOUNDED)),
    "discrete_sac": ({"name": "sac", **OFF}, walk(masked=True)),
}


@pytest.mark.parametrize("name", PAIRINGS)
def test_a_resume_in_mid_episode_is_exact(name, tmp_path):
    agent, env = PAIRINGS[name]
    options = {"checkpoint_every": 46, "log_every": 10}
    train(agent, tmp_path / "whole", env, **options)
    with pytest.raises(Crash):
        train(agent, tmp_path / "broken", env, [CrashAfter(60)], **options)
    rlframe.resume(tmp_path / "broken", env=env, progress=False)
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


def test_the_first_ratio_is_one_with_normalisation_and_several_envs():
    updates.first_ratio(rlframe.build("agent", on_policy("ppo", memory="lstm", epochs=2, rollout_steps=14)), 0)


@pytest.mark.parametrize("name", ["multi_discrete", "sac", "c51"])
def test_onnx_takes_and_gives_the_state(name, tmp_path):
    agent, make = PAIRINGS[name]
    run = train(agent, tmp_path, make).path
    session, policy, env = onnxruntime.InferenceSession(rlframe.export(run)), rlframe.load_policy(run), make()
    shapes = {each.name: each.shape for each in session.get_inputs()}
    for seed in range(3):
        (obs, info), reward, done = env.reset(seed=seed), 0.0, False
        state = np.zeros((1, shapes["state"][1]), np.float32)
        policy.reset()
        while not done:
            given = {"obs": obs, "reward": np.float32(reward), "action_mask": np.bool_(info.get("action_mask"))}
            given |= {f"obs.{key}": x for key, x in obs.items()} if isinstance(obs, dict) else {}
            feed = {key: np.asarray(x)[None] for key, x in given.items() if key in shapes}
            exported, state = session.run(["action", "next_state"], feed | {"state": state})
            action = policy(obs, info.get("action_mask"), reward=reward)
            np.testing.assert_allclose(exported[0], action, atol=1e-4)
            np.testing.assert_allclose(state[0, :4], policy.agent._recurrence.state[0, :4], atol=1e-5)
            obs, reward, *ends, info = env.step(action)
            done = any(ends)


def test_a_loaded_policy_acts_on_its_history_until_it_is_reset(tmp_path):
    agent, env = PAIRINGS["sac"]
    policy, (obs, _) = rlframe.load_policy(train(agent, tmp_path, env).path), env().reset(seed=0)
    first = policy(obs)
    with pytest.raises(rlframe.InputError, match="pass the last one as `reward`"):
        policy(obs)
    with pytest.raises(rlframe.InputError, match="one finite number"):
        policy(obs, reward=float("nan"))
    paid = policy(obs, reward=5)
    policy.reset()
    assert np.array_equal(policy(obs), first)
    assert len({tuple(first), tuple(paid), tuple(policy(obs, reward=0))}) == 3


def test_evaluation_plays_as_a_loaded_policy_does(tmp_path):
    class Fixed(gymnasium.Wrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset(seed=3)

    agent, make = PAIRINGS["sac"]
    run = train(agent, tmp_path, lambda: Fixed(make()), eval={"episodes": 12})
    policy, env, rewards, done = rlframe.load_policy(run.path), Fixed(make()), [0.0], False
    obs, _ = env.reset()
    while not done:
        obs, reward, *ends, _ = env.step(policy(obs, reward=rewards[-1]))
        rewards, done = [*rewards, reward], any(ends)
    assert len(rewards) > 2
    assert run.evaluation.returns == pytest.approx([sum(rewards)] * 12, abs=1e-4)


@pytest.mark.parametrize(
    ("agent", "reason"),
    [
        ({"name": "alphazero", "memory": "gru"}, "memory: needs an agent that learns from successive steps"),
        ({"name": "q_learning", "memory": "gru"}, "memory: needs an agent that learns from successive steps"),
        ({"name": "mve", "base": {"name": "sac", "memory": "gru"}}, "a model imagines from one observation"),
        ({"name": "ppo", "memory": {"size": 8}}, "should name the memory"),
    ],
)
def test_a_pairing_that_cannot_work_is_refused(agent, reason):
    with pytest.raises(rlframe.InputError, match=reason):
        rlframe.build("agent", agent)


def test_a_memory_changes_only_the_defaults_that_were_not_set():
    plain, remembering = (rlframe.build("agent", {"name": "sac", "memory": x}) for x in (None, "gru"))
    assert (plain.network.hidden, remembering.network.hidden) == ((256, 256), (64,))
    chosen = rlframe.build("agent", {"name": "sac", "memory": "gru", "network": {"layer_norm": True}, "batch_size": 7})
    assert (chosen.network.hidden, chosen.network.layer_norm, chosen.batch_size) == ((64,), True, 7)
    assert rlframe.build("agent", {"name": "sac", "memory": "gru", "network": "cnn"}).network.hidden == (512,)
    assert rlframe.build("agent", remembering.to_config()) == remembering


def test_a_subclasses_own_defaults_stay():
    class Mine(PPO):
        lr, network = 1e-5, {"name": "auto", "hidden": [512]}

    spec = Mine(memory="gru")
    assert (spec.lr.start, spec.network.hidden, spec.batch_size) == (1e-5, (512,), 256)


@pytest.mark.parametrize(
    ("memory", "reason"), [({"last_reward": True}, "a reward wrapper changes them"), ({"head": "cnn"}, "memory.head: ")]
)
def test_what_cannot_be_built_for_an_env_is_refused(memory, reason, tmp_path):
    with pytest.raises(rlframe.InputError, match=reason):
        train(on_policy("ppo", memory=GRU | memory), tmp_path, lambda: gymnasium.wrappers.ClipReward(walk()(), 0, 1))
