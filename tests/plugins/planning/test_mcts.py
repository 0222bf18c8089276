import pytest

import rlframe
from runs import python

WITHOUT_TORCH = """
import sys, rlframe
run = rlframe.train({"env": "CartPole-v1", "agent": {"name": "mcts", "simulations": 8, "playout_steps": 20},
                     "steps": 5, "eval": {"episodes": 1, "max_steps": 60}, "out": sys.argv[1]}, progress=False)
assert run.evaluation.mean_return == 60, run
assert "torch" not in sys.modules
"""


def test_it_balances_the_pole_without_torch(tmp_path):
    result = python("-c", WITHOUT_TORCH, tmp_path / "run")
    assert result.returncode == 0, result.stderr


def test_its_saved_policy_takes_the_shortest_way_along_the_cliff(tmp_path):
    agent = {"name": "mcts", "simulations": 3000, "playout_steps": 0}
    config = {"env": "CliffWalking-v1", "agent": agent, "steps": 1, "eval": {"episodes": 0}, "out": str(tmp_path)}
    assert rlframe.evaluate(rlframe.train(config, progress=False), 2, max_steps=30).returns == [-13, -13]


def test_a_learned_model_is_refused():
    with pytest.raises(rlframe.InputError, match="model: needs a known model, but 'ensemble' is a learned model"):
        rlframe.build("agent", {"name": "mcts", "model": "ensemble"})
