"""What an agent with a memory sees, on a memory that adds up its inputs: h ← decay·h + x, from 0."""

import copy
from itertools import pairwise
from typing import ClassVar

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st

import rlframe
from on_policy import batches_of, make_agent
from rlframe.deep import Memory
from rlframe.deep.chunks import in_chunks
from rlframe_plugins.off_policy import DQN, DQNAgent
from rlframe_plugins.policy_gradient import PPO, PPOAgent
from runs import Keep
from sandbox import own_registry

ONE = spaces.Box(-np.inf, np.inf, (1,))


class Through(rlframe.NetworkSpec):
    """Every output is the first input."""

    replayable = True

    def build(self, shape):
        layer = torch.nn.Linear(shape.observations.size, shape.outputs, bias=False)
        layer.weight.data[:] = torch.arange(shape.observations.size) == 0
        return layer


class Adder(Memory):
    def __init__(self, decay):
        super().__init__(1, 1)
        self.decay = decay

    def step(self, x, state):
        state = self.decay * state + x.sum(1, keepdim=True)
        return state, state


class Sum(rlframe.MemorySpec):
    """Adds up its inputs."""

    replayable = True
    decay: float = 1.0

    def build(self, inputs):
        return Adder(self.decay)


@pytest.fixture(autouse=True, scope="module")
def with_the_toys():
    with own_registry():
        rlframe.register(Through), rlframe.register(Sum)
        yield


def adding(name, memory=(), **options):
    toy = {
        "name": "sum",
        "size": 1,
        "normalize": False,
        "head": "through",
        "skip": False,
        "last_action": False,
        **dict(memory),
    }
    on_policy = {"normalize_reward": False} if name == "ppo" else {}
    return {"name": name, "network": "through", "memory": toy, "normalize_obs": False, **on_policy, **options}


def ppo(num_envs=1, memory=(), **options):
    return make_agent(adding("ppo", memory, **options), observations=ONE, num_envs=num_envs, executor="eager")


def dqn(num_envs=1, memory=(), **options):
    """It never learns by itself. ``seen`` gets each batch that it is asked to learn from, with its networks' values."""
    spec = rlframe.build("agent", adding("dqn", memory, warmup_steps=10**6, **options))
    agent = Watching(spec, ppo(num_envs).context)
    return agent, agent.seen


class Watching(DQNAgent):
    def setup(self):
        super().setup()
        self.seen = []

    def update(self, batch):
        q, next_q = self.policy.q(batch.obs)[:, 0], self.target_q(batch.next_obs)[:, 0]
        self.seen.append((batch, q, next_q))
        return {"error": batch.obs[:, 0]}


def play(agent, *episodes, ending="terminated", envs=(0,)):
    """Each episode is its observations, the final one too. Only the last may be left running. Rewards are 1."""
    count, rows = agent.context.num_envs, np.array(envs)
    for number, episode in enumerate(episodes, 1):
        agent.begin_episodes(rows)
        for t, (x, after) in enumerate(pairwise(episode), 2):
            obs, next_obs = (np.full((count, 1), each, np.float32) for each in (x, after))
            action, ends = agent.act(obs, explore=True), t == len(episode)
            flags = [ends and (ending if number == len(episodes) else "terminated") == x for x in FLAGS]
            step = obs[rows], action[rows], np.ones(len(rows)), next_obs[rows], *np.outer(flags, rows >= 0), rows
            agent.after_step(rows, step[1], step[2])
            agent.observe(rlframe.Transition(*step))


FLAGS = "terminated", "truncated"


def values_in_update(agent, batch):
    return agent.compile("values", lambda batch: agent.value(batch.obs))(batch).tolist()


def test_the_state_is_reset_between_episodes():
    batches = batches_of(agent := ppo(rollout_steps=4))
    play(agent, [1, 2, 9], [3, 4, 9])
    assert batches[0].value.tolist() == values_in_update(agent, batches[0]) == [1, 3, 3, 7]


def test_a_chunk_starts_from_the_state_before_its_first_step():
    batches = batches_of(agent := ppo(rollout_steps=4, sequence_length=2, batch_size=2, epochs=1))
    play(agent, [1, 2, 3, 4, 9])
    assert sorted(values_in_update(agent, each) for each in agent.minibatches(batches[0])) == [[1, 3], [6, 10]]


def test_valuing_the_next_observation_leaves_the_state_alone():
    batches = batches_of(agent := ppo(rollout_steps=2))
    play(agent, [1, 2, 3, 4, 9])
    assert batches[1].value.tolist() == [6, 10]


def test_a_time_limit_bootstraps_from_the_state_of_its_own_episode():
    batches = batches_of(agent := ppo(rollout_steps=3, gamma=0.5, estimator="td"))
    play(agent, [1, 2, 5], ending="truncated")
    play(agent, [10, 0])
    assert batches[0].target.tolist() == [1 + 0.5 * 3, 1 + 0.5 * 8, 1]


def test_padding_reaches_no_mean_and_no_state():
    batches = batches_of(agent := ppo(memory={"decay": 0.5}, rollout_steps=6, sequence_length=4))
    play(agent, [0, 0, 0, 0, 4, 4, 0], ending=None)
    assert values_in_update(agent, batches[0]) == [0, 0, 0, 0, 4, 6]
    assert agent.compile("mean", lambda batch: agent.value(batch.obs).mean())(batches[0]) == pytest.approx(10 / 6)
    assert agent._recurrence.state[0, :2].tolist() == [6, 6]


def test_a_gradient_flows_back_to_the_start_of_its_chunk_or_episode():
    batches = batches_of(agent := ppo(rollout_steps=6, sequence_length=4))
    play(agent, [1, 2, 9], [4, 8, 16, 32, 9])

    def slopes(batch):
        weight = agent.critic.encoder.weight
        return torch.cat([torch.autograd.grad(x, weight, retain_graph=True)[0][0] for x in agent.value(batch.obs)])

    assert agent.compile("slopes", slopes)(batches[0]).tolist() == [1, 3, 4, 12, 16, 48]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.data(), st.integers(1, 7), st.integers(1, 3), st.integers(1, 8))
def test_any_steps_of_a_rollout_in_any_order_are_seen_as_they_were_in_acting(data, rows, envs, length):
    agent, rng = ppo(envs), np.random.default_rng(data.draw(st.integers(0, 99)))
    obs, ends = rng.integers(9, size=(rows, envs, 1)).astype(np.float32), rng.random((2, rows, envs)) < 0.2
    before, h = np.zeros((rows, envs, 4), np.float32), rng.integers(9, size=(envs, 1))
    for t in range(rows):  # A row that is cut off is followed by any state, as where two envs share a column.
        before[t, :, :2], h = h, np.where(ends[:, t].any(0)[:, None], rng.integers(9), h + obs[t])
    extras, zeros = {"_memory": before, "_next_memory": before}, np.zeros((rows, envs), np.int64)
    steps = in_chunks(rlframe.Transition(obs, zeros, zeros, obs, *ends, zeros, extras=extras), length)
    chosen = data.draw(st.lists(st.integers(0, rows * envs - 1), min_size=1))
    batch = agent.prepare(steps).map(lambda array: array[chosen])
    assert values_in_update(agent, batch) == (before[..., 0] + obs[..., 0]).ravel()[chosen].tolist()


def test_the_last_action_and_reward_are_inputs_except_at_an_episodes_start():
    agent = ppo(memory={"last_action": True, "last_reward": True}, rollout_steps=3)
    batches = batches_of(agent)
    play(agent, [0, 0, 0], [0, 0])
    assert batches[0].value.tolist() == pytest.approx([0, 1 + np.log(2), 0])  # One-hot, and log(1 + r).


def test_each_replayed_sequence_starts_from_its_own_stored_state():
    agent, seen = dqn(batch_size=4, sequence_length=2, burn_in=0)
    play(agent, [1, 2, 7], [5, 3, 4, 9])
    agent.buffer.draw = lambda size: (np.array([0, 3]), np.ones(2, np.float32))
    agent.learn()
    (_, q, next_q), by_sequence = seen[0], [0, 2, 1, 3]
    assert q[by_sequence].tolist() == [1, 3, 8, 12]
    assert next_q[by_sequence].tolist() == [3, 10, 12, 21]


def test_a_burn_in_refreshes_the_state_and_takes_no_gradient():
    agent, seen = dqn(batch_size=2, sequence_length=2, burn_in=2)
    play(agent, [100, 1, 2, 3, 4, 9])
    (weight := agent.policy.q.network.encoder.weight).data *= 2
    agent.buffer.draw = lambda size: (np.array([1]), np.ones(1, np.float32))
    agent.learn()
    assert seen[0][1].tolist() == [100 + 2 * 6, 100 + 2 * 10]
    assert torch.autograd.grad(seen[0][1][1], weight)[0].item() == 3 + 4


def test_n_step_windows_of_a_sequence_stop_at_an_episodes_end():
    agent, seen = dqn(batch_size=4, sequence_length=4, burn_in=0, gamma=0.5, buffer={"n_step": 2})
    play(agent, [1, 2, 3, 4], ending="truncated")
    play(agent, [10, 20, 30, 40])
    agent.buffer.draw = lambda size: (np.array([0]), np.ones(1, np.float32))
    agent.learn()
    batch, q, next_q = seen[0]
    assert (q.tolist(), next_q.tolist()) == ([1, 3, 6, 10], [6, 10, 10, 60])
    assert (batch.reward.tolist(), batch.discount.tolist()) == ([1.5, 1.5, 1, 1.5], [0.25, 0.25, 0.5, 0.25])


@pytest.mark.parametrize("capacity", [1000, 36])
def test_every_step_is_learned_from_equally_often_whatever_its_episode(capacity):
    """Except within a sequence's length of the oldest and the newest."""
    agent, seen = dqn(2, batch_size=3, sequence_length=3, burn_in=2, buffer={"capacity": capacity})
    numbers = iter(range(1000))
    play(agent, *([next(numbers) for _ in range(n + 1)] for n in (5, 1, 9, 2, 1, 5)), envs=(0, 1))
    for slot in range(len(agent.buffer)):
        agent.buffer.draw = lambda size, slot=slot: (np.array([slot]), np.ones(1, np.float32))
        agent.learn()
    counts = np.unique(np.concatenate([batch.obs for batch, *_ in seen]), return_counts=True)[1]
    assert counts[2:-4].tolist() == [2 * 3] * (len(agent.buffer) // 2 - 8)


def test_a_sequences_priority_mixes_its_largest_and_its_mean_error():
    buffer = {"name": "prioritized", "alpha": 1, "min_error": 1e-30}
    agent, _ = dqn(batch_size=4, sequence_length=2, burn_in=0, buffer=buffer)
    play(agent, [10, 30, 50, 70], ending=None)
    agent.buffer.draw = lambda size: (np.array([0, 2]), np.ones(2, np.float32))
    agent.learn()  # The second sequence runs past the newest step, and so begins again.
    assert agent.buffer.priorities.leaves[:3].tolist() == pytest.approx([0.9 * 30 + 0.1 * 20, 1, 50])


def test_a_batch_is_rounded_up_to_whole_sequences():
    agent, seen = dqn(batch_size=2, sequence_length=5)
    play(agent, [1, 2, 3])
    agent.learn()
    assert len(seen[0][0].obs) == 5


class Counting(gymnasium.Env):
    """Shows 1, 2 | 3, 4 | 1, 2, ..., and pays for the action 1."""

    observation_space, action_space = ONE, spaces.Discrete(2)
    shown: ClassVar = [1, 2, 50, 3, 4, 50]
    at = -1

    def reset(self, *, seed=None, options=None):
        self.at = 0 if seed is not None or self.at == 5 else 3
        return np.float32([self.shown[self.at]]), {}

    def step(self, action):
        self.at += 1
        return np.float32([self.shown[self.at]]), float(action), self.at % 3 == 2, False, {}


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_an_autoreset_step_moves_nothing(mode, tmp_path):
    class Watch(Keep):
        @rlframe.hookimpl
        def rlframe_run_start(self, training):
            self.batches = batches_of(training.agent)

    config = {"agent": adding("ppo", rollout_steps=4), "steps": 8, "eval": {"episodes": 0}, "out": tmp_path}
    envs, watch = lambda: SyncVectorEnv([Counting] * 2, autoreset_mode=mode), Watch()
    rlframe.train(config, env=envs, hooks=[watch], progress=False)
    assert watch.batches[0].value.reshape(4, 2).T.tolist() == [[1, 3, 3, 7]] * 2


class Forgetful(PPOAgent):
    def begin_episodes(self, envs):
        pass


class Noisy(PPOAgent):
    def loss(self, batch):
        return super().loss(batch._replace(obs=batch.obs + 0.1))


class InPlace(PPOAgent):
    def loss(self, batch):
        batch.obs.add_(0.1)
        return super().loss(batch)


class Skipping(PPOAgent):
    def act(self, obs, *, explore, mask=None):
        return super().act(obs, explore=explore) if obs[0, 0] == 1 else np.zeros(1, np.int64)


class Relabelling(DQNAgent):
    def setup(self):
        super().setup()
        self.buffer.__class__ = type("Relabelled", (type(self.buffer),), {"sample": None})


class OwnPolicy(DQNAgent):
    def network(self, outputs, **options):
        return torch.nn.Linear(1, outputs)


@pytest.mark.parametrize(
    ("agent", "spec", "reason"),
    [
        (Forgetful, PPO, "would never be reset"),
        (InPlace, PPO, "without their history"),
        (Skipping, PPO, "has missed a step"),
        (Relabelling, DQN, "agent.buffer: .* Relabelled defines only sample"),
        (Noisy, PPO, "without their history"),
        (OwnPolicy, DQN, "agent.memory: would be ignored"),
    ],
)
def test_an_agent_that_would_lose_the_history_is_stopped(agent, spec, reason):
    options = {"memory": "gru"} | ({"rollout_steps": 2} if spec is PPO else {})
    with pytest.raises((rlframe.InputError, rlframe.RunError), match=reason):
        play(agent(spec(**options), ppo().context), [1, 2, 3])


def test_to_act_twice_in_a_step_is_an_error():
    agent, obs = ppo(), np.ones((1, 1), np.float32)
    agent.begin_episodes(np.array([0]))
    agent.act(obs, explore=False)
    with pytest.raises(rlframe.RunError, match="after_step"):
        agent.act(obs, explore=False)


def test_a_copy_that_learns_has_a_state_of_its_own_and_a_target_has_its_originals():
    class Twins(DQNAgent):
        def setup(self):
            super().setup()
            self.twin = copy.deepcopy(self.policy.q)
            self.twin.network.encoder.weight.data *= 2

    agent = Twins(rlframe.build("agent", adding("dqn")), ppo().context)
    play(agent, [1, 2, 0], ending=None)
    assert agent._recurrence.state[0, :-2].tolist() == [3, 6]
