import math
from copy import deepcopy

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlframe
from planning import built, random_steps
from rlframe.deep import Categorical
from rlframe_plugins.distributions.densities import Gaussian
from rlframe_plugins.planning.mbmf import imitation_loss
from runs import Crash, CrashAfter, assert_same_run

ENSEMBLE = {"network": {"hidden": [8]}, "warmup_steps": 8, "train_every": 16, "gradient_steps": 3, "batch_size": 8}
BASE = {"network": {"hidden": [16]}, "rollout_steps": 16, "epochs": 2, "batch_size": 16}
SMALL = {
    "name": "mbmf",
    "planner": {"horizon": 2, "candidates": 8, "model": ENSEMBLE},
    "base": BASE,
    "planning_steps": 16,
    "dagger_rounds": 2,
    "round_steps": 16,
    "gradient_steps": 3,
    "batch_size": 16,
}
"""With one env it plans until step 16, is taught at 32 and 48, and hands over at 64."""


class Aim(gymnasium.Env):
    """Shows a number near 1,000, and pays 1 less the distance of the action from its offset. It never ends."""

    observation_space, action_space = spaces.Box(999, 1001, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.uniform(999.5, 1000.5, 1).astype(np.float32)
        return self.state, {}

    def step(self, action):
        reward = 1 - abs(action[0] - (self.state[0] - 1000))
        return self.reset()[0], float(reward), False, False, {}


class Aiming:
    """A perfect planner for ``Aim``."""

    def __init__(self):
        self.observed = 0

    def act(self, obs, *, explore, mask=None):
        return obs - 1000

    def observe(self, transition):
        self.observed += len(transition)


def on_aim(**options):
    agent = built(SMALL | options, Aim)
    agent.planner = Aiming()
    return agent


def play(agent, count):
    """The observations and the actions of some more steps."""
    env, seen, taken = Aim(), [], []
    obs, no = env.reset(seed=count)[0][None], np.zeros(1, bool)
    for _ in range(count):
        seen.append(obs)
        taken.append(agent.act(obs, explore=True))
        obs, reward, *_ = env.step(taken[-1][0])
        obs = obs[None]
        agent.observe(rlframe.Transition(seen[-1], taken[-1], np.array([reward]), obs, no, no, np.zeros(1, int)))
    return np.concatenate(seen), np.concatenate(taken)


def greedy(agent):
    return agent.act(np.linspace(999.6, 1000.4, 5, dtype=np.float32)[:, None], explore=False)[:, 0]


def test_the_imitation_loss_of_a_gaussian_is_the_papers_squared_error_over_the_variance():
    mean = torch.tensor([[0.0, 0.5], [1.0, 0.0]], requires_grad=True)
    loss = imitation_loss(Gaussian(mean, torch.full((2,), math.log(0.5))), torch.tensor([[1.0, 0.5], [0.0, 1.0]]))
    assert loss.item() == pytest.approx((0.5 + 1) / 2 / 0.25 + 2 * math.log(0.5 * math.sqrt(2 * math.pi)))
    assert torch.autograd.grad(loss, mean)[0].numpy() == pytest.approx(np.array([[-2, 0], [2, -2]]))


def test_the_imitation_loss_of_a_choice_is_the_cross_entropy_among_the_allowed_actions():
    logits = torch.zeros(1, 3, requires_grad=True)
    loss = imitation_loss(Categorical(logits, torch.tensor([[True, True, False]])), torch.tensor([0]))
    assert loss.item() == pytest.approx(math.log(2))
    assert torch.autograd.grad(loss, logits)[0][0].tolist() == pytest.approx([-0.5, 0.5, 0])


def test_the_planner_acts_until_the_first_round_ends_and_labels_every_round():
    agent = on_aim()
    obs, action = play(agent, 70)
    assert (action == obs - 1000).ravel().tolist() == [True] * 32 + [False] * 38
    labelled = agent.labelled[:]
    assert np.array_equal(labelled["obs"], obs[16:48])
    assert np.array_equal(labelled["label"], obs[16:48] - 1000)
    assert (agent.planner.observed, agent.base.steps, len(agent.base.buffer)) == (48, 70, 6)


@pytest.mark.parametrize("name", ["trpo", "ppo"])
def test_the_base_takes_over_a_taught_policy_with_a_fitted_critic_and_a_narrow_spread(name):
    base = {"name": name, **BASE, "gamma": 0.5, "rollout_steps": 64}
    agent = on_aim(base=base, gradient_steps=200, lr=0.02, log_std=-3)
    play(agent, 48)
    taught = greedy(agent)
    assert taught == pytest.approx(np.linspace(-0.4, 0.4, 5), abs=0.05)
    play(agent, 64)
    assert agent.handed_over
    assert np.array_equal(greedy(agent), taught)
    assert agent.base.policy.head.log_std.tolist() == [-3]
    steps = random_steps(agent.context, 8).map(lambda array: array[:, None])
    value = agent.base.prepare(steps).value * agent.base.return_scale.value
    assert value == pytest.approx(0.96 / (1 - 0.5), abs=0.1)  # The noise costs σ√(2/π) = 0.04 a step.


@pytest.mark.parametrize("epochs", [1, 2])
def test_observations_that_move_after_the_hand_over_do_not_move_the_policy(epochs):
    agent = on_aim(base={**BASE, "name": "ppo", "epochs": epochs, "lr": 1e-12}, gradient_steps=30, lr=0.02)
    play(agent, 64)
    before, shift = greedy(agent), deepcopy(agent.base.normalizer.shift)
    agent.observe(random_steps(agent.context, 16).map(lambda array: array + 0.5 if array.ndim == 2 else array))
    assert torch.equal(agent.base.normalizer.shift, shift) == (epochs == 1)
    assert greedy(agent) == pytest.approx(before, abs=1e-3)


def test_a_run_resumes_exactly_from_every_phase_and_nothing_runs_eagerly(tmp_path, caplog):
    agent = SMALL | {"base": BASE | {"rollout_steps": 8}}
    config = {"env": {"id": "Pendulum-v1", "num_envs": 2}, "agent": agent, "steps": 100, "log_every": 2}
    config |= {"checkpoint_every": 14, "eval": {"every": 50, "episodes": 1, "max_steps": 5}}
    whole = rlframe.train(config | {"out": str(tmp_path / "whole")}, progress=False)
    with pytest.raises(Crash):
        rlframe.train(config | {"out": str(tmp_path / "broken")}, hooks=[CrashAfter(16)], progress=False)
    for step in 30, 44, 58, 72:  # The checkpoints at 14, 28, 42, 56 and 70 fall into one phase each.
        with pytest.raises(Crash):
            rlframe.resume(tmp_path / "broken", hooks=[CrashAfter(step)], progress=False)
    assert_same_run(whole, rlframe.resume(tmp_path / "broken", progress=False))
    assert rlframe.evaluate(whole) == whole.evaluation
    assert not caplog.records


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("CartPole-v1", {"planner": {"name": "mcts", "simulations": 3, "playout_steps": 1}}),
        ("CartPole-v1", {"planner": {"name": "alphazero", "simulations": 3, "rollout_steps": 8, "gradient_steps": 1}}),
        ("CartPole-v1", {"base": {"name": "reinforce", "rollout_steps": 16}}),
        ("Pendulum-v1", {"base": {"name": "ppo", **BASE, "distribution": "beta"}}),
    ],
)
def test_other_planners_and_bases_fit_the_slots(env, options, tmp_path):
    config = {"env": env, "agent": SMALL | options, "steps": 160, "eval": {"episodes": 0}, "out": str(tmp_path / "run")}
    run = rlframe.train(config, progress=False)
    assert {"imitation_loss", "entropy"} <= set((run.path / "metrics.csv").read_text().splitlines()[0].split(","))
    assert rlframe.load_policy(run).agent.steps == 160


def test_the_policy_exports_even_if_its_teacher_needed_the_env(tmp_path):
    pytest.importorskip("onnxruntime")
    agent = SMALL | {"planner": {"horizon": 2, "candidates": 8, "model": "exact"}}
    config = {"env": "Pendulum-v1", "agent": agent, "steps": 32, "eval": {"episodes": 0}, "out": str(tmp_path / "run")}
    assert rlframe.export(rlframe.train(config, progress=False)).is_file()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("agent.base=sac", "agent.base: should be a deep on-policy agent .* but is 'sac'"),
        ("agent.base=a3c", "agent.base: should be a deep on-policy agent in one process"),
        ("agent.planner=ppo", "agent.planner: should plan in a model .* but is 'ppo'"),
        ("agent.base.memory=gru", "agent.base.memory: should be null"),
        ("agent.base={name: ppo, shared_network: true}", "agent.base.shared_network: should be false"),
        ("agent.base.log_std=-2", "agent.base.log_std: would be ignored; set agent.log_std"),
        ("steps=1400", "steps: 1,400 would end the run before the policy is first taught, at step 1,500"),
        ("agent.planning_steps=100", "agent.planning_steps: .*\nagent.planner.model.warmup_steps: "),
        ("agent.planner.model={name: exact, source: table}", "agent.planner.model: there is no table"),
    ],
)
def test_what_cannot_work_is_refused_by_its_path(override, message, tmp_path):
    with pytest.raises(rlframe.InputError, match=message):
        rlframe.train("mbmf-pendulum", [override, f"out={tmp_path / 'run'}"], progress=False)
