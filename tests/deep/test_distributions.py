import math

import pytest
import torch
from torch import distributions as reference

from rlframe.deep import Categorical, SquashedGaussian, error, ratio_metrics
from rlframe_plugins.distributions.densities import Gaussian, MultiCategorical


def normal(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def categorical(seed):
    logits = normal(seed, 3, 4)
    return Categorical(logits), reference.Categorical(logits=logits)


def multi_categorical(seed):
    logits = normal(seed, 3, 8)
    return MultiCategorical(logits, (4, 4)), reference.Independent(
        reference.Categorical(logits=logits.view(3, 2, 4)), 1
    )


def gaussian(seed, spread_shape=(3,)):
    mean, log_std = normal(seed, 3, 3), normal(seed + 10, *spread_shape) / 2
    return Gaussian(mean, log_std), reference.Independent(reference.Normal(mean, log_std.exp()), 1)


@pytest.mark.parametrize("make", [categorical, multi_categorical, gaussian, lambda seed: gaussian(seed, (3, 3))])
def test_closed_forms_are_torchs_with_one_number_for_each_row(make):
    (ours, theirs), (our_other, their_other) = make(0), make(1)
    action = our_other.mode()
    assert ours.log_prob(action).shape == (3,)
    torch.testing.assert_close(action, their_other.mode)
    torch.testing.assert_close(ours.log_prob(action), theirs.log_prob(action))
    torch.testing.assert_close(ours.entropy(), theirs.entropy())
    torch.testing.assert_close(ours.kl(our_other.frozen()), reference.kl_divergence(theirs, their_other))


def test_kl_has_the_stated_direction():
    skewed, even = Categorical(torch.tensor([[0.9, 0.1]]).log()), Categorical(torch.zeros(1, 2))
    assert (skewed.kl(even).item(), even.kl(skewed).item()) == pytest.approx((0.368064, 0.510826), abs=1e-6)


def test_actions_are_sampled_from_the_softmax_and_never_against_the_mask():
    logits, mask = torch.tensor([0.2, 5.0, 0.6]).log().expand(20_000, 3), torch.tensor([True, False, True])
    distribution = Categorical(logits, mask.expand(20_000, 3))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        counts = distribution.sample().bincount()
    assert counts[1] == 0
    assert counts[0] / 20_000 == pytest.approx(0.25, abs=0.012)
    assert distribution.entropy()[0] == pytest.approx(-0.25 * math.log(0.25) - 0.75 * math.log(0.75))
    assert distribution.kl(distribution.frozen())[0] == 0


def test_a_saturated_tanh_has_a_finite_log_probability():
    _, log_prob = SquashedGaussian(torch.full((1, 1), 10.0), torch.zeros(1, 1)).sample(torch.zeros(1, 1))
    assert log_prob.item() == pytest.approx(17.695, abs=1e-3)


def test_a_squashed_density_is_in_units_of_minus_one_to_one_and_summed():
    _, log_prob = SquashedGaussian(torch.zeros(3, 3), torch.zeros(3, 3)).sample(torch.zeros(3, 3))
    assert log_prob.tolist() == pytest.approx([3 * -0.919] * 3, abs=1e-3)


def test_a_column_against_a_row_is_an_error():
    with pytest.raises(ValueError, match=r"\[3, 1\], but its target is \[3\]"):
        error(torch.zeros(3, 1), torch.zeros(3))


def test_approx_kl_is_exact_on_a_batch_with_the_old_policys_frequencies():
    metrics = ratio_metrics(torch.tensor([0.9 / 0.5, 0.1 / 0.5]).log(), clip=0.5)
    assert metrics["approx_kl"].item() == pytest.approx(0.510826)
    assert metrics["clip_fraction"] == 1
