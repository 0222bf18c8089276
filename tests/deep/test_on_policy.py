from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import rlframe
from on_policy import CONTINUOUS, batches_of, make_agent, random_rollout, step, weights
from rlframe import RolloutBuffer
from rlframe.deep import episodes, on_policy
from rlframe.deep.executor import batching
from runs import SMALL_PPO, Crash, CrashAfter, assert_same_run

# At zero observations a new critic says 0, so a reward of 1 has a TD error of 1.
TIMED = {"name": "a2c", "estimator": "td", "gamma": 0.5, "discount_gradient": True}
PLAIN_REINFORCE = {"name": "reinforce", "baseline": "none", "gamma": 1}


def fed(config, steps, num_envs=1):
    agent = make_agent(config, num_envs=num_envs, executor="eager")
    batches = batches_of(agent)
    for one in steps:
        agent.observe(one)
    return agent, batches


def test_the_time_of_an_episode_runs_on_across_rollouts():
    steps = [step([0, 1], 1, terminated=[0, t == 2]) for t in range(4)]
    _, batches = fed(TIMED | {"rollout_steps": 2}, steps, num_envs=2)
    assert [batch.advantage.tolist() for batch in batches] == [[1, 1, 1 / 2, 1 / 2], [1 / 4, 1 / 4, 1 / 8, 1]]
    assert batches[1].target.tolist() == [1] * 4


def test_steps_that_a_rollout_drops_still_count_as_time():
    _, batches = fed(TIMED | {"rollout_steps": 1}, [step([0], 1), step([0, 1], 1), step([0, 1], 1)], num_envs=2)
    assert [batch.advantage.tolist() for batch in batches] == [[1, 1 / 2], [1 / 4, 1 / 2]]


@pytest.mark.parametrize(("before", "expected"), [(2, [1, 1 / 2]), (3, [1 / 4, 1])])
def test_time_starts_again_after_a_lost_episode(before, expected):
    agent, batches = fed(TIMED | {"rollout_steps": 2}, [step([0], 1)] * before)
    agent.truncate(np.array([0]))
    for _ in range(4 - before):
        agent.observe(step([0], 1))
    assert batches[1].advantage.tolist() == expected


def test_without_a_critic_an_update_takes_only_whole_episodes():
    steps = [step([0, 1], [1, 10], terminated=[t % 2, t == 4]) for t in range(5)]
    _, batches = fed(PLAIN_REINFORCE | {"rollout_steps": 2}, steps, num_envs=2)
    assert [batch.target.tolist() for batch in batches] == [[2, 1, 2, 1], [50, 40, 30, 20, 10]]


def test_with_a_critic_monte_carlo_bootstraps_at_the_edge_of_a_rollout():
    agent, batches = fed({"name": "a2c", "estimator": "monte_carlo", "gamma": 0.5, "rollout_steps": 2}, [])
    list(agent.critic.parameters())[-1].detach().fill_(8)
    for _ in range(2):
        agent.observe(step([0], 1))
    assert batches[0].target.tolist() == [3.5, 5]


def test_an_unfinished_episode_is_saved_but_a_lost_one_is_dropped():
    config = PLAIN_REINFORCE | {"rollout_steps": 1}
    resumed, batches = fed(config, [], num_envs=2)
    resumed.load_state_dict(fed(config, [step([0, 1], [1, 10])], num_envs=2)[0].state_dict())
    resumed.truncate(np.array([1]))
    resumed.observe(step([0, 1], [2, 20], terminated=True))
    assert batches[0].target.tolist() == [3, 2, 20]


def test_waiting_for_an_endless_episode_is_reported(monkeypatch, caplog):
    monkeypatch.setattr(episodes, "LONG_EPISODE", 3)
    fed(PLAIN_REINFORCE, [step([0])] * 5)
    assert caplog.text.count("env.max_episode_steps") == 1


def test_no_minibatch_is_left_with_one_row():
    agent = make_agent({"name": "ppo", "epochs": 1}, executor="eager")
    batch = agent.prepare(random_rollout(agent, 65))
    parts = list(agent.minibatches(batch))
    assert [len(part.obs) for part in parts] == [33, 32]
    assert sorted(np.concatenate([part.advantage for part in parts])) == sorted(batch.advantage)
    agent.learn(batch)
    assert np.isfinite(weights(agent.policy, agent.critic)).all()


def test_a_shared_network_has_one_set_of_hidden_layers():
    agent = make_agent({"name": "ppo", "shared_network": True, "network": {"hidden": [5]}}, CONTINUOUS)
    assert sum(map(len, agent.optimizer.blocks)) == (3 + 1) * 5 + (5 + 1) * (2 + 1) + 2
    obs = torch.arange(6.0).view(2, 3)
    distribution, value = agent.distribution_and_value(obs, None)
    assert torch.equal(distribution.mode(), agent.policy.distribution(obs).mode())
    assert torch.equal(value, agent.value(obs))


@pytest.mark.parametrize("chunk", [3, 15, 2**21], ids=["a row at a time", "uneven chunks", "at once"])
def test_each_step_gets_the_value_of_its_own_next_observation(monkeypatch, chunk):
    monkeypatch.setattr(batching, "MAX_CHUNK", chunk)
    agent = make_agent({"name": "ppo", "rollout_steps": 16}, num_envs=3)
    steps, rng, rollouts = random_rollout(agent, 16), np.random.default_rng(1), []
    steps.truncated = rng.random((16, 3)) < 0.2
    ended = steps.terminated | steps.truncated
    steps.next_obs = np.where(ended[..., None], rng.standard_normal((16, 3, 3), np.float32), steps.next_obs)
    agent.estimate = lambda rollout: rollouts.append(rollout) or (rollout.reward, rollout.reward)
    batch = agent.prepare(steps)
    with torch.no_grad():
        for seen, obs in (rollouts[0].value, steps.obs), (rollouts[0].next_value, steps.next_obs):
            np.testing.assert_allclose(seen.ravel(), agent.value(torch.tensor(obs).view(-1, 3)), atol=1e-5)
        log_prob = agent.policy.distribution(torch.tensor(batch.obs)).log_prob(torch.tensor(batch.action))
    np.testing.assert_allclose(batch.log_prob, log_prob, atol=1e-5)


@pytest.mark.parametrize(("whole", "rows"), [(False, [0, 3, 6, 9]), (True, range(10))])
def test_the_approximate_kl_takes_evenly_spaced_steps_of_a_large_batch_unless_the_whole_is_needed(
    monkeypatch, whole, rows
):
    monkeypatch.setattr(on_policy, "MAX_DIAGNOSED", 12)
    agent = make_agent({"name": "a2c"})
    batch = agent.prepare(random_rollout(agent, 10))
    log_ratio = np.linspace(0, 1, 10, dtype=np.float32) ** 2
    batch = batch._replace(log_prob=batch.log_prob - log_ratio)
    found = agent.approximate_kl(batch.map(torch.tensor), whole=whole)
    assert found["approx_kl"].item() == pytest.approx((np.expm1(log_ratio) - log_ratio)[list(rows)].mean(), rel=1e-4)


@given(st.lists(st.lists(st.sampled_from(["on", "on", "ends", "absent"]), min_size=3, max_size=3), max_size=30))
@pytest.mark.parametrize("one_by_one", [False, True])
def test_whole_episodes_come_out_in_the_order_of_their_ends(one_by_one, events):
    buffer, running, expected = make_agent(PLAIN_REINFORCE, num_envs=3).buffer, [[], [], []], []
    if one_by_one:
        buffer.finished.extend = partial(RolloutBuffer.extend, buffer.finished)
    for time, row in enumerate([*events, ["ends"] * 3]):
        if envs := [env for env in range(3) if row[env] != "absent"]:
            buffer.add(step(envs, [3 * time + env for env in envs], [row[env] == "ends" for env in envs]))
        for env in envs:
            running[env].append(3 * time + env)
            if row[env] == "ends":
                expected, running[env] = expected + running[env], []
    assert buffer.drain(1).reward.ravel().tolist() == expected


@pytest.mark.parametrize("mishap", [None, "saved", "no extras", "an env is absent"])
def test_values_kept_from_acting_are_those_of_a_second_pass_which_is_made_if_any_is_missing(monkeypatch, mishap):
    monkeypatch.setattr(on_policy, "LARGE_OBSERVATION", 1)
    config, rng = {"name": "a2c", "shared_network": True, "rollout_steps": 3}, np.random.default_rng(0)
    agent, passes, batches = make_agent(config, CONTINUOUS, num_envs=2), [], []
    for time in range(7):
        if (time, mishap) == (1, "saved"):
            state, agent = agent.state_dict(), make_agent(config, CONTINUOUS, num_envs=2)
            agent.load_state_dict(state)
        if time == 1:
            batches, assess = batches_of(agent), agent._assess
            agent._assess = lambda *arrays, f=assess, done=batches: passes.append(len(done)) or f(*arrays)
        taken = step([0, 1])
        taken.obs = rng.standard_normal((2, 3), np.float32)
        taken.action, taken.extras = agent.act(taken.obs, explore=True)
        if (time, mishap) == (1, "no extras"):
            taken.action, taken.extras = -taken.action, {}
        agent.observe(taken.map(lambda array: array[1:]) if (time, mishap) == (1, "an env is absent") else taken)
    assert (len(batches), passes) == (2, [0] if mishap == "no extras" else [])
    for batch in batches:
        wanted = assess(batch.obs, batch.action, None)
        np.testing.assert_allclose([batch.log_prob, batch.value], list(wanted.values()), atol=1e-5)


def test_a_run_on_noted_values_resumes_exactly_in_mid_rollout(monkeypatch):
    monkeypatch.setattr(on_policy, "LARGE_OBSERVATION", 1)
    monkeypatch.setattr(on_policy.OnPolicyAgent, "_log_prob_and_value", None)  # Nothing is valued twice.
    agent = SMALL_PPO | {"shared_network": True, "epochs": 1}
    config = {"env": {"id": "CartPole-v1", "num_envs": 2}, "agent": agent}
    config |= {"steps": 256, "checkpoint_every": 70, "log_every": 50}
    with pytest.raises(Crash):
        rlframe.train(config | {"out": "broken"}, hooks=[CrashAfter(150)])
    assert_same_run(rlframe.resume("broken").path, rlframe.train(config).path)


def test_values_that_were_noted_before_the_first_statistics_are_not_used(monkeypatch):
    monkeypatch.setattr(on_policy, "LARGE_OBSERVATION", 1)
    config = SMALL_PPO | {"shared_network": True, "lr": 0}
    run = rlframe.train({"env": "Pendulum-v1", "agent": config, "steps": 96, "eval": {"episodes": 0}}, progress=False)
    assert run.metrics[-1]["approx_kl"] < 1e-10


@pytest.mark.parametrize("shared", [False, True])
def test_moving_statistics_of_the_observations_change_neither_policy_nor_critic(shared):
    config = {"name": "ppo", "normalize_obs": True, "lr": 0, "rollout_steps": 2, "shared_network": shared}
    agent, outputs = make_agent(config, executor="eager"), []
    for values in [-1, 1], [-1, 3]:  # The mean goes from 0 to 1/2, and the variance from 1 to 11/4.
        for value in values:
            agent.observe(replace(step([0]), obs=np.full((1, 3), value, np.float32)))
        distribution, value = agent.distribution_and_value(agent.normalizer(torch.ones(1, 3)), None)
        outputs.append((distribution.logits, value))
    assert agent.normalizer.shift.tolist() == pytest.approx([0.5] * 3)
    torch.testing.assert_close(*outputs)
