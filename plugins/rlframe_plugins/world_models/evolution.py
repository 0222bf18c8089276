"""CMA-ES, from the package cmaes, in a form that a checkpoint can hold."""

import numpy as np
from cmaes import CMA

from rlframe import Array, State

_UNSAVED = ("_rng", "_funhist_values")
"""The first is seeded for each generation. The second serves only a stopping rule, and starts uninitialised."""


class Evolution:
    """Maximises: ``ask`` for a generation of candidates [P,D], and ``tell`` what each scored."""

    def __init__(self, mean: Array, sigma: float, population: int) -> None:
        self.sigma, self.population = sigma, population
        self.restart(mean)

    def restart(self, mean: Array) -> None:
        self.cma = CMA(mean.astype(np.float64).ravel(), self.sigma, population_size=self.population, seed=0)

    def ask(self, rng: np.random.Generator) -> Array:
        self.cma.reseed_rng(int(rng.integers(2**32)))
        return np.array([self.cma.ask() for _ in range(self.population)])

    def tell(self, candidates: Array, scores: Array) -> Array:
        """Gives the new mean."""
        self.cma.tell(list(zip(candidates, (-scores).tolist(), strict=True)))
        return np.array(self.cma.mean)

    def state_dict(self) -> State:
        return {name: value for name, value in vars(self.cma).items() if name not in _UNSAVED}

    def load_state_dict(self, state: State) -> None:
        vars(self.cma).update({name: x.copy() if isinstance(x, np.ndarray) else x for name, x in state.items()})
