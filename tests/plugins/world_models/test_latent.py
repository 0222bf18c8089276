import math

import numpy as np
import pytest
import torch
from torch import distributions, tensor

import rlframe
from planning import built, random_steps
from rlframe.deep import Executor
from rlframe_plugins.world_models.checking import LATENT
from rlframe_plugins.world_models.latent import Mixture, Prediction, prediction_losses, vae_losses

LOG_ROOT = 0.5 * math.log(2 * math.pi)


def test_the_vaes_losses_on_a_worked_example():
    obs, decoded = tensor([[1.0, 0, 0], [0, 0, 0]]), tensor([[0.5, 0, 0.5], [0, 1, 0]])
    mean, log_std = tensor([[1.0, 0], [0, 0]]), tensor([[0, math.log(2)], [0, 0]])
    losses = vae_losses(obs, decoded, mean, log_std, obs_std=0.5)
    assert losses["reconstruction"] == pytest.approx((0.5 + 1) / 2 / (2 * 0.25))
    assert losses["kl"] == pytest.approx((0.5 + 1.5 - math.log(2)) / 2)


def test_the_recurrent_networks_losses_on_a_worked_example():
    """Weights of 1/4 and 3/4. The first code lies on one mean, and one deviation from the other in each number."""
    mean, std = tensor([[0.0, 0], [2, 2]]).expand(2, 2, 2), tensor([[1.0, 1], [2, 2]]).expand(2, 2, 2)
    mixture = Mixture(tensor([0, math.log(3)]).expand(2, 2), mean, std)
    predicted = Prediction(mixture, reward=tensor([1.0, 0]), ending=tensor([0, math.log(4)]))
    losses = prediction_losses(predicted, tensor([[0.0, 0], [9, 9]]), tensor([0.0, 2]), tensor([0.0, 1]))
    first = 2 * LOG_ROOT - math.log(1 / 4 + 3 / 4 * math.exp(-1) / 4)
    assert losses["code"] == pytest.approx(first / 2 / 2)  # Of two steps and two numbers; the second step terminates.
    assert losses["reward"] == pytest.approx((1 + 4) / 2)
    assert losses["ending"] == pytest.approx(-(math.log(1 / 2) + math.log(4 / 5)) / 2)


def test_the_mixtures_density_is_torchs():
    logits, mean, spread, code = (
        torch.randn(shape, generator=torch.Generator().manual_seed(seed))
        for seed, shape in enumerate([(6, 5), (6, 5, 3), (6, 5, 3), (6, 3)])
    )
    each = distributions.Independent(distributions.Normal(mean, spread.exp()), 1)
    right = distributions.MixtureSameFamily(distributions.Categorical(logits=logits), each).log_prob(code)
    torch.testing.assert_close(Mixture(logits, mean, spread.exp()).log_prob(code), right)


@pytest.mark.parametrize(("temperature", "rare"), [(1, 0.2), (0.5, 1 / 17), (2, 1 / 3)])
def test_the_temperature_divides_the_logits_and_multiplies_the_variance(temperature, rare):
    parts = tensor([math.log(4), 0]), tensor([[0.0], [100]]), tensor([[2.0], [1]])
    with torch.random.fork_rng():
        torch.manual_seed(0)
        drawn = Mixture(*(part.expand(20_000, *part.shape) for part in parts)).sample(temperature)
    assert (drawn > 50).float().mean() == pytest.approx(rare, abs=0.01)
    assert drawn[drawn < 50].var() == pytest.approx(4 * temperature, rel=0.04)


def test_it_imagines_inside_another_executors_update_and_passes_gradients_to_the_actions():
    options = {"name": "latent", **LATENT, "warmup_steps": 50, "gradient_steps": 2}
    model = built(options, "Pendulum-v1", "model", executor="eager")
    model.observe(steps := random_steps(model.context, 50))

    def gradient(state, action):
        action = action.clone().requires_grad_()
        after, _, _ = model.imagine(state, action)
        return torch.autograd.grad(model.imagine(after, torch.zeros_like(action))[1].sum(), action)[0]

    found = []
    for eager in True, False:
        executor = Executor(model, model.device, seed=0, eager=eager)
        update = executor.compile("update", gradient)
        found.append([update(model.start(steps.obs, None)[0], steps.action) for _ in range(3)])
    assert list(executor.choices["update"].values()) == ["replay"]
    assert np.any(found[0])
    np.testing.assert_allclose(found[1], found[0], atol=1e-5)


@pytest.mark.parametrize("option", [{"last_action": False}, {"last_reward": True}])
def test_options_of_the_memory_that_it_would_ignore_are_refused(option):
    with pytest.raises(rlframe.InputError, match=f"memory.{next(iter(option))}"):
        rlframe.build("model", {"name": "latent", "memory": option})
