"""The public torch toolkit: skeletons of deep agents, policies, distributions and the update executor."""

from rlframe.deep.agent import DeepAgent
from rlframe.deep.asynchronous import asynchronous_copies
from rlframe.deep.critics import Critics, critic_errors
from rlframe.deep.distributions import (
    Categorical,
    Distribution,
    Gaussian,
    MultiCategorical,
    SquashedGaussian,
    masked,
)
from rlframe.deep.executor import Executor
from rlframe.deep.exploration import ActionNoise, EpsilonGreedy, Exploration
from rlframe.deep.greedy import DeterministicPolicy, GreedyPolicy, QNetwork, best, taken
from rlframe.deep.losses import error, ratio_metrics, standardized
from rlframe.deep.modes import exploring, inference
from rlframe.deep.off_policy import OffPolicyAgent, OffPolicyBatch
from rlframe.deep.on_policy import OnPolicyAgent, OnPolicyBatch
from rlframe.deep.optimizer import Adam, RMSprop, flat_gradient, flatten
from rlframe.deep.policies import SquashedPolicy, StochasticPolicy
from rlframe.deep.targets import follow, target_of

__all__ = [
    "ActionNoise",
    "Adam",
    "Categorical",
    "Critics",
    "DeepAgent",
    "DeterministicPolicy",
    "Distribution",
    "EpsilonGreedy",
    "Executor",
    "Exploration",
    "Gaussian",
    "GreedyPolicy",
    "MultiCategorical",
    "OffPolicyAgent",
    "OffPolicyBatch",
    "OnPolicyAgent",
    "OnPolicyBatch",
    "QNetwork",
    "RMSprop",
    "SquashedGaussian",
    "SquashedPolicy",
    "StochasticPolicy",
    "asynchronous_copies",
    "best",
    "critic_errors",
    "error",
    "exploring",
    "flat_gradient",
    "flatten",
    "follow",
    "inference",
    "masked",
    "ratio_metrics",
    "standardized",
    "taken",
    "target_of",
]
