"""The public torch toolkit: skeletons of deep agents, policies, distributions and the update executor."""

from rlframe.deep.agent import DeepAgent, inference
from rlframe.deep.distributions import (
    Categorical,
    Distribution,
    Gaussian,
    MultiCategorical,
    SquashedGaussian,
    masked,
)
from rlframe.deep.executor import Executor
from rlframe.deep.losses import error, standardized
from rlframe.deep.off_policy import OffPolicyAgent, OffPolicyBatch
from rlframe.deep.on_policy import OnPolicyAgent, OnPolicyBatch
from rlframe.deep.optimizer import Adam
from rlframe.deep.policies import SquashedPolicy, StochasticPolicy
from rlframe.deep.targets import follow, target_of

__all__ = [
    "Adam",
    "Categorical",
    "DeepAgent",
    "Distribution",
    "Executor",
    "Gaussian",
    "MultiCategorical",
    "OffPolicyAgent",
    "OffPolicyBatch",
    "OnPolicyAgent",
    "OnPolicyBatch",
    "SquashedGaussian",
    "SquashedPolicy",
    "StochasticPolicy",
    "error",
    "follow",
    "inference",
    "masked",
    "standardized",
    "target_of",
]
