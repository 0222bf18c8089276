import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import rlframe
from planning import built, random_steps
from runs import SMALL_SAC, assert_same_run

SMALL = {"warmup_steps": 40, "batch_size": 8, "network": {"hidden": [8]}}


class Count(gymnasium.Env):
    """Counts from 0 to 6 whatever is done, pays the count that it leaves, and terminates."""

    observation_space, action_space = spaces.Box(0, 6, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.zeros(1)
        return self.state, {}

    def step(self, action):
        assert self.state[0] < 6
        self.state = self.state + 1
        return self.state, self.state[0] - 1, self.state[0] == 6, False, {}


def filled(base, **options):
    agent = built({"name": "mve", "model": "exact", "horizon": 2, "base": base, **options}, Count)
    agent.buffer.add(random_steps(agent.base.context, 6))
    return agent.buffer


def window(start, steps):
    """The reward sum and the discount of some steps from a count, at γ = 0.5."""
    reward = sum(0.5**k * (start + k) for k in range(steps) if start + k < 6)
    return reward, 0.5**steps * (start + steps < 6)


@pytest.mark.parametrize(("base", "env"), [(SMALL_SAC, "Pendulum-v1"), ({"name": "dqn", **SMALL}, "CartPole-v1")])
def test_at_horizon_0_it_is_its_base_agent_bit_for_bit(base, env, tmp_path):
    for name, agent in ("base", base), ("mve", {"name": "mve", "base": base, "horizon": 0}):
        config = {"env": env, "agent": agent, "steps": 120, "log_every": 40, "eval": {"episodes": 1}}
        rlframe.train(config | {"out": str(tmp_path / name)}, progress=False)
    assert_same_run(tmp_path / "base", tmp_path / "mve")


@pytest.mark.parametrize("n_step", [1, 2])
def test_a_sample_goes_on_for_the_horizon_or_until_the_end(n_step):
    sample = filled({"name": "dqn", "buffer": {"n_step": n_step}}, td_k=False).sample(64, 0.5)
    assert set(sample.obs[:, 0]) == set(range(6))
    assert list(zip(sample.reward, sample.discount, strict=True)) == [window(s, n_step + 2) for s in sample.obs[:, 0]]
    assert (sample.next_obs - sample.obs)[sample.discount > 0].ravel().tolist() == [n_step + 2] * sum(
        sample.discount > 0
    )


def test_td_k_starts_rows_at_every_imagined_step_and_gives_those_past_the_end_no_weight():
    sample = filled("dqn").sample(600, 0.5)
    counted = sample.weight > 0
    starts, first = sample.obs[counted, 0], (sample.obs[:, 0] - sample.slot)[counted]
    assert set(zip(sample.slot[counted], first, strict=True)) == {
        (s, t) for s in range(6) for t in range(3) if s + t < 6
    }
    expected = [window(start, 3 - int(time)) for start, time in zip(starts, first, strict=True)]
    assert list(zip(sample.reward[counted], sample.discount[counted], strict=True)) == expected


def test_only_real_steps_set_priorities(monkeypatch):
    buffer, heard = filled("dqn"), []
    monkeypatch.setattr(buffer.real, "prioritize", lambda slot, error: heard.append((slot, error)))
    sample = buffer.sample(64, 0.5)
    buffer.prioritize(sample.slot, sample.obs[:, 0])
    ((slots, counts),) = heard
    assert 0 < len(slots) < 64
    assert slots.tolist() == counts.tolist()


def test_sac_earns_its_entropy_bonus_in_imagined_steps():
    agent = built({"name": "mve", "model": "exact", "horizon": 2, "td_k": False, "base": {"temperature": 2}}, Count)
    for weights in agent.base.policy.parameters():
        weights.data.zero_()
    agent.buffer.add(random_steps(agent.base.context, 1))
    assert agent.buffer.sample(1, 0.5).reward[0] == pytest.approx(window(0, 3)[0] + (0.5 + 0.25) * 2 * np.log(2))


def test_an_on_policy_base_is_refused():
    with pytest.raises(rlframe.InputError, match=r"base: should be a deep off-policy agent.* but is 'ppo'"):
        rlframe.build("agent", {"name": "mve", "base": "ppo"})
