"""Monte Carlo tree search in a known model, from many roots at once.

A simulation descends by upper confidence bounds, with W the range of the action values seen so far:

    UCT    Q(s,a) + cW √(ln N(s) / N(s,a))
    PUCT   Q(s,a) + cW P(a|s) √(1 + N(s)) / (1 + N(s,a)),   if guided by a prior P

It draws each outcome from the model, and stops at the first new state, whose value is guessed. Then,
from there back to the root, with n(s,a,s') counting the outcomes drawn:

    Q(s,a) = mean reward + γ Σ n(s,a,s') V(s') / n(s,a)
    V(s)   = max_a Q(s,a),  or the mean of the guess and each visit's Q(s,a)

Equal states share one node. So chance is averaged and never chosen, and a loop is valued as a loop.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from rlframe.errors import InputError, RunError
from rlframe.interfaces.memory import MemoryNeed, refuse_if_too_large
from rlframe.interfaces.model import Model
from rlframe.interfaces.records import Array
from rlframe.planning.graph import ARM, IDLE, LINK, NODE, ROOT, WALKER, Graph, Rule, answer, node_of, walk
from rlframe.planning.table import Table

Guess = Callable[[Array, Array | None], tuple[Array | float, Array]]
"""From new states [B,...] and their masks to the priors of their actions [B,A] and their values [B]."""

MAX_BYTES = 2**32


class Roots(NamedTuple):
    visits: Array
    """How often each action was taken in each root's state, [N,A]."""
    q: Array
    """[N,A]; −inf for an action that was never taken."""
    value: Array


def best_action(roots: Roots, by: Literal["visits", "q"], rng: np.random.Generator) -> Array:
    """The best action of each root by one measure. The other settles ties, and then chance does."""
    first, second = (roots.visits, roots.q) if by == "visits" else (roots.q, roots.visits)
    return np.lexsort((rng.random(first.shape), second, first))[:, -1].astype(np.int64)


@dataclass(frozen=True, kw_only=True)
class Search:
    """Calling it searches. It keeps nothing from one call to the next."""

    model: Model
    actions: int
    simulations: int
    gamma: float
    depth: int
    exploration: float
    backup: Literal["max", "mean"]
    guided: bool = False
    parallel: int = 1
    """Simulations under way at once from each root. The new states of all roots are guessed in one batch."""

    def __call__(
        self, obs: Array, mask: Array | None, guess: Guess, rng: np.random.Generator, root_guess: Guess | None = None
    ) -> Roots:
        model, count = self.model, len(obs)
        start, mask = model.start(obs, mask)
        rule = Rule(float(self.gamma), float(self.exploration), self.guided, self.backup == "max", model.draws == 1)
        graph, stream = self._graph(start), rng.integers(2**64, size=1, dtype=np.uint64)
        table = model if isinstance(model, Table) else None
        dynamics, status = table.sampler.dynamics if table else None, graph.walkers["status"]
        depths, guesses, values = graph.walkers["depth"], graph.nodes["guess"], graph.nodes["value"]
        priors = graph.arms["prior"]

        def states(nodes: Array) -> Array:
            return graph.states.take(nodes, 0).astype(start.dtype, copy=False).reshape(-1, *start.shape[1:])

        def fill(state: Array, mask: Array | None, guess: Guess) -> None:
            new, (prior, value) = slice(graph.used[0] - len(state), graph.used[0]), guess(state, mask)
            guesses[new] = values[new] = value
            priors[new] = prior if mask is None else np.where(mask, prior, -1)

        for root, row in enumerate(_flat(start)):
            node_of(graph.nodes, graph.states, graph.slots, graph.used, root, row)
        fill(start, mask, root_guess or guess)
        while True:
            known = graph.used[0]
            asking = walk(graph, rule, dynamics, stream)
            if len(asking):
                nodes, action = graph.paths[asking, depths[asking]].T
                after, reward, ending, mask = model.step(states(nodes), action, rng)
                if len(new := answer(graph, rule, asking, _flat(after), reward, ending)):
                    fill(after.take(new, 0), None if mask is None else mask[new], guess)
            elif table and graph.used[0] > known:
                fill(leaves := states(np.arange(known, graph.used[0])), table.allowed(leaves), guess)
            elif (status == IDLE).all() and not graph.roots["left"].any():
                arms = graph.arms[:count]
                q = np.where(arms["draws"] > 0, arms["q"], -np.inf)
                return Roots(arms["visits"].copy(), q, values[:count].copy())

    def refuse_if_too_large(self, roots: int, width: int) -> None:
        """For ``roots`` states of ``width`` numbers each. It is asked once the model is built, which sets the size."""
        what = f"searching from {roots:,} states at once"
        refuse_if_too_large([MemoryNeed("agent.simulations", what, self._checked_size(roots, width))])

    def _checked_size(self, roots: int, width: int) -> int:
        """The bytes of a search in which every simulation finds a new state, if its worst case is within the limit."""
        nodes, links = self._room(roots)
        width = self.model.state_size or width
        size = nodes * (NODE.itemsize + 8 * width + self.actions * ARM.itemsize + 32)
        if (worst := size + links * LINK.itemsize + 16 * roots * self.parallel * self.depth) > MAX_BYTES:
            problem = f"searching from {roots:,} states at once could take {worst / 2**30:,.0f} GiB"
            raise InputError(("agent.simulations", f"{problem}, and the limit is {MAX_BYTES // 2**30}"))
        return size

    def _room(self, roots: int) -> tuple[int, int]:
        """The most nodes and links there can be. A simulation makes at most one node, and one link a step."""
        nodes, links = self.simulations + 1, self.simulations * self.depth
        if isinstance(self.model, Table):
            nodes, links = min(nodes, self.model.mdp.num_states), min(links, self.model.mdp.outcomes[0].nnz)
        if self.model.draws == 1:  # Walkers that ask together may get different answers from a model that lied.
            links = min(links, nodes * self.actions * self.parallel)
        return roots * nodes, roots * links + 1

    def _graph(self, start: Array) -> Graph:
        count, width = len(start), math.prod(start.shape[1:])
        self._checked_size(count, width)
        nodes, links = self._room(count)
        roots, walkers = np.empty(count, ROOT), np.zeros(count * self.parallel, WALKER)
        roots[:] = self.simulations, np.inf, -np.inf
        walkers["root"] = np.arange(len(walkers)) // self.parallel
        return Graph(
            roots=roots,
            nodes=np.zeros(nodes, NODE),
            states=np.empty((nodes, width)),
            arms=np.zeros((nodes, self.actions), ARM),
            links=np.zeros(links, LINK),
            slots=np.full(2 << nodes.bit_length(), -1),
            used=np.array([0, 1]),
            walkers=walkers,
            paths=np.empty((len(walkers), self.depth, 2), np.int64),
        )


def _flat(states: Array) -> Array:
    if states.dtype in (np.int64, np.uint64) and max(-int(states.min()), int(states.max())) > 2**53:
        raise RunError("a state holds an integer beyond 2**53, which a search would round; split it into two")
    return np.ascontiguousarray(states.reshape(len(states), -1), np.float64)
