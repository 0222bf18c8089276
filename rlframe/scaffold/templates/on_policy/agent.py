"""With w = π(a|s) / π_old(a|s), each step minimises −wA + β(w − 1 − log w) + (V(s) − target)²."""

from torch import Tensor

from rlframe.deep import OnPolicyAgent, OnPolicyBatch, error, standardized

from .plugin import ExampleSpec


class ExampleAgent(OnPolicyAgent[ExampleSpec]):
    """The skeleton brings ``policy`` and ``critic``, collects rollouts, estimates advantages and saves everything."""

    def setup(self) -> None:
        self.optimizer = self.adam(self.policy, self.critic, max_norm=0.5)

    def update(self, batch: OnPolicyBatch[Tensor]) -> dict[str, Tensor]:
        log_ratio = self.policy.distribution(batch.obs, batch.mask).log_prob(batch.action) - batch.log_prob
        ratio = log_ratio.exp()
        kl = (ratio - 1 - log_ratio).mean()
        policy_loss = -(ratio * standardized(batch.advantage)).mean() + self.spec.penalty * kl
        value_loss = error(self.value(batch.obs), batch.target).square().mean()
        self.optimizer.minimize(policy_loss + value_loss)
        return {"policy_loss": policy_loss, "value_loss": value_loss, "approx_kl": kl}
