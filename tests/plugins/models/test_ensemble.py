import numpy as np
import pytest
from gymnasium import spaces

import toy_envs
from planning import context_of, random_steps
from rlframe import FiniteMDP, InputError, build
from rlframe.mdp import ModelEnv


def fitted(env, steps=1000, **options):
    context = context_of(env)
    settings = {"members": 2, "network": {"hidden": [48]}, "lr": 0.02, "gradient_steps": 400, "warmup_steps": steps}
    model = build("model", {"name": "ensemble"} | settings | options).build(context)
    with model.running():
        metrics = model.observe(random_steps(context, steps))
    return model, context, metrics


def test_the_held_out_error_is_the_error_on_new_steps():
    model, context, metrics = fitted("Pendulum-v1", 3000, holdout=0.2)
    steps = random_steps(context, 3000).map(lambda array: array[:2999])  # No multiple of the members.
    assert np.abs(model.step(steps.obs, steps.action, np.random.default_rng(0)).state[:, :2]).max() <= 1
    model.low[:], model.high[:] = -np.inf, np.inf  # The reported error is from before the clipping.
    outcome = model.step(steps.obs, steps.action, np.random.default_rng(0))
    obs_error = (np.square(outcome.state - steps.next_obs) / (steps.next_obs - steps.obs).var(axis=0)).mean()
    reward_error = np.square(outcome.reward - steps.reward).mean() / steps.reward.var()
    assert max(obs_error, reward_error, outcome.ending.max()) < 0.02
    assert metrics["model_obs_error"] == pytest.approx(obs_error, rel=0.3)
    assert metrics["model_reward_error"] == pytest.approx(reward_error, rel=0.3)


def test_noise_that_is_learned_by_heart_shows_in_the_held_out_error():
    noise = lambda: toy_envs.Spaces(spaces.Box(-1, 1, (8,)), spaces.Discrete(2))  # noqa: E731
    _, _, metrics = fitted(noise, 40, holdout=0.5, batch_size=16)
    assert metrics["model_loss"] < 0.05
    assert metrics["model_obs_error"] > 0.5


def test_random_outcomes_termination_and_masks_are_learned():
    outcomes = [(0, 0, 0, 0, 0.15), (0, 0, 1, 0, 0.45), (0, 0, 2, 5, 0.4), (0, 1, 0, -1, 1), (1, 1, 0, 0, 1)]
    mdp = FiniteMDP.from_dynamics([*outcomes, (2, 0, 2, 0, 1)], start=0)
    model, context, _ = fitted(lambda: ModelEnv(mdp), 4000)
    outcome = model.step(context.observations.encode([0] * 4000), np.zeros(4000, np.int64), np.random.default_rng(0))
    assert outcome.state.mean(axis=0) == pytest.approx([0.25, 0.75, 0], abs=0.05)
    assert (outcome.state.sum(axis=1) == 1).all()
    assert outcome.ending.mean() == pytest.approx(0.4, abs=0.05)
    assert outcome.reward.mean() == pytest.approx(2, abs=0.25)
    assert outcome.mask.mean(axis=0) == pytest.approx([0.25, 1], abs=0.05)


def test_rounds_come_at_the_same_steps_for_any_number_of_envs():
    spec = build("model", {"name": "ensemble", "warmup_steps": 10, "train_every": 7, "gradient_steps": 1})
    context = context_of("CartPole-v1", executor="eager")
    steps = random_steps(context, 27)
    for envs, expected in (1, [10, 17, 24]), (3, [12, 18, 24]):
        model = spec.build(context)
        assert not model.ready
        parts = {end: steps.map(lambda x, end=end, envs=envs: x[end - envs : end]) for end in range(envs, 28, envs)}
        assert [end for end, part in parts.items() if model.observe(part)] == expected


def test_images_are_refused():
    with pytest.raises(InputError, match=r"agent\.model: predicts at most 4,096 numbers"):
        fitted(lambda: toy_envs.Spaces(spaces.Box(0, 255, (84, 84), np.uint8), spaces.Discrete(2)))
