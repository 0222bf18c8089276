"""The skeleton: warm-up, cadences, targets, and what a resume keeps."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from torch import nn

import rlframe
from replaying import LINE, made, snapshot, step
from rlframe.deep import DeterministicPolicy, OffPolicyAgent, follow, target_of
from rlframe.testing.trial import Watcher
from rlframe.testing.verdict import differences
from runs import Crash, CrashAfter
from toy_envs import Spaces

TINY = {"network": {"hidden": [4]}, "batch_size": 4, "buffer": {"capacity": 2000}}


def trained(agent, env="CartPole-v1", factory=None, steps=50, **config):
    """The agent at the end of a run."""
    found = []
    config |= {"env": env, "agent": TINY | agent, "steps": steps, "eval": {"episodes": 0}}
    rlframe.train(config, env=factory, hooks=[Watcher(end=found.append)], progress=False)
    return found[0].agent


def feed(agent, count, action=0):
    """One step of ``count`` envs."""
    steps = [step(0, action=action, terminated=True, env=env) for env in range(count)]
    return agent.observe(rlframe.Transition.concatenate(steps))


@pytest.mark.parametrize("num_envs", [1, 7, 1050])
def test_updates_and_target_copies_keep_their_own_cadence_for_any_number_of_envs(num_envs):
    options = {"name": "dqn", "warmup_steps": 15, "train_every": 10, "gradient_steps": 3, "target_every": 501}
    agent, events = made("agent", TINY | options, num_envs=num_envs), []
    agent.learn = lambda: events.append((agent.steps, "update")) or {}
    agent._move_targets = lambda: events.append((agent.steps, "copy"))
    for _ in range(1050 // num_envs):
        feed(agent, num_envs)
    assert events == sorted([(501, "copy"), (1002, "copy"), *3 * [(at, "update") for at in range(25, 1051, 10)]])


def flat(module):
    return nn.utils.parameters_to_vector(module.parameters()).detach().clone()


@pytest.mark.parametrize(("tau", "target_every", "moves"), [(1, 3, [3, 6]), (0.25, 3, [3, 6]), (0.25, None, [2, 4, 6])])
def test_targets_are_hard_or_polyak(tau, target_every, moves):
    options = {"name": "dqn", "warmup_steps": 0, "train_every": 2, "lr": 0, "tau": tau, "target_every": target_every}
    agent = made("agent", TINY | options)
    for parameter in agent.target_q.parameters():
        parameter.zero_()
    for time in range(1, 8):
        feed(agent, 1)
        share = 1 - (1 - tau) ** sum(at <= time for at in moves)
        torch.testing.assert_close(flat(agent.target_q), share * flat(agent.policy.q))


class Normed(rlframe.NetworkSpec):
    def build(self, shape):
        return nn.Sequential(nn.BatchNorm1d(shape.observations.size), nn.Linear(shape.observations.size, shape.outputs))


def test_a_hard_update_copies_module_buffers_too():
    spec = rlframe.build("agent", TINY | {"name": "dqn", "warmup_steps": 0, "train_every": 1, "target_every": None})
    agent = spec.model_copy(update={"network": Normed()}).build(made("agent", TINY | {"name": "dqn"}).context)
    for time in range(5):
        agent.observe(step(time))
    assert agent.policy.q.network[0].running_mean.item() > 0
    torch.testing.assert_close(agent.target_q.state_dict(), agent.policy.q.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("name", ["ddpg", "td3", "sac"])
def test_warm_up_and_later_actions_are_stored_in_the_same_units(name):
    """The reward is the action as the env got it."""
    space = Box(0, 10, (1,))
    agent = trained({"name": name, "warmup_steps": 40}, {}, lambda: Spaces(LINE, space, lambda action: action[0]))
    sample = agent.buffer.sample(500, 1)
    assert len(set(sample.slot)) == 50
    assert sample.reward == pytest.approx(5 + 5 * sample.action[:, 0], abs=1e-5)
    assert np.ptp(sample.reward[sample.slot < 40]) > 8


@pytest.mark.parametrize("name", ["ddpg", "td3", "sac"])
@pytest.mark.parametrize(("output", "action"), [(0, [0.5, 15]), (50, [1, 20]), (-50, [0, 10])])
def test_a_squashed_output_maps_onto_asymmetric_bounds(name, output, action):
    agent = made("agent", TINY | {"name": name}, actions=Box(np.float32([0, 10]), np.float32([1, 20])))
    nn.init.zeros_(agent.policy.network.layers[-1].weight)
    nn.init.constant_(agent.policy.network.layers[-1].bias, output)
    assert agent.context.actions.decode(agent.act(np.ones((1, 1)), explore=False))[0].tolist() == action


@pytest.mark.parametrize("name", ["ddpg", "td3", "sac"])
def test_unbounded_actions_are_refused(name):
    with pytest.raises(rlframe.InputError, match=f"{name} needs bounded continuous.*unbounded"):
        trained({"name": name}, {}, lambda: Spaces(LINE, LINE))


def test_the_warm_up_is_seeded():
    agent = {"name": "dqn", "warmup_steps": 46}
    first, again, other = (snapshot(trained(agent, seed=seed).buffer) for seed in (1, 1, 2))
    assert not differences(first, again)
    assert first["columns"]["action"].tolist() != other["columns"]["action"].tolist()


def test_a_resume_keeps_the_schedule_and_the_buffer():
    agent = TINY | {"name": "dqn", "warmup_steps": 490, "epsilon": {"start": 1, "end": 0, "fraction": 1}}
    config = {"env": "CartPole-v1", "agent": agent, "steps": 1000, "checkpoint_every": 500, "log_every": 510}
    with pytest.raises(Crash):
        rlframe.train(config | {"out": "run"}, hooks=[CrashAfter(510)], progress=False)

    def look(training):
        obs = np.zeros((20_000, 4))
        strays = training.agent.act(obs, explore=True) != training.agent.act(obs, explore=False)
        assert (len(training.agent.buffer), 2 * strays.mean()) == (500, pytest.approx(0.5, abs=0.02))
        raise Crash

    with pytest.raises(Crash):
        rlframe.resume("run", hooks=[Watcher(start=look)], progress=False)


def test_a_saved_policy_explores_as_its_run_last_did():
    trained({"name": "dqn", "warmup_steps": 46, "epsilon": {"start": 1, "end": 0}}, out="run")
    policy = rlframe.load_policy("run")
    assert {policy(np.zeros(4), explore=True) for _ in range(50)} == {policy(np.zeros(4))}


class OwnTargetAgent(OffPolicyAgent):
    def setup(self):
        self.policy = DeterministicPolicy(self.network(1))
        self.slow, self.optimizer = target_of(self.policy), self.adam(self.policy)

    def update(self, batch):
        self.optimizer.minimize(loss := (self.policy(batch.obs) - 1).square().mean())
        follow(self.slow, self.policy, self.spec.tau)
        return {"loss": loss}


def test_an_agent_may_move_its_own_targets():
    class OwnTarget(rlframe.OffPolicySpec):
        def build(self, context):
            return OwnTargetAgent(self, context)

    context = made("agent", TINY | {"name": "dqn"}).context
    agent = OwnTarget(**TINY, warmup_steps=0, tau=1).build(context)
    losses = [feed(agent, 1)["loss"] for _ in range(3)]
    assert losses[0] > losses[1] > losses[2]
    assert torch.equal(flat(agent.slow), flat(agent.policy))


def test_a_target_keeps_the_dtype_of_frozen_parameters():
    network = torch.nn.Sequential(torch.nn.Linear(2, 2).half().requires_grad_(False), torch.nn.Linear(2, 1))
    target = target_of(network)
    follow(target, network, 0.5)
    torch.testing.assert_close(target.state_dict(), network.state_dict(), rtol=0, atol=0)
