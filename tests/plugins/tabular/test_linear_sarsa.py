import pytest

import rlframe


@pytest.mark.parametrize("overrides", [[], ["agent.features={name: fourier, order: 5}", "agent.lr=0.05"]], ids=str)
def test_the_car_gets_up_the_mountain(overrides):
    run = rlframe.train("linear_sarsa-mountaincar", ["steps=12_000", "eval.every=0", *overrides], progress=False)
    assert run.evaluation.mean_return > -190
