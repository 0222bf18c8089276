"""The search's memory, and the kernels that walk it.

A node is a state in one root's search, whichever way it was reached. It has an arm for each action, and
an arm has a chain of links, one for each state that it has led to. A walker is a simulation under way.
"""

from typing import Any, NamedTuple

import numpy as np

from rlframe.compiled import draws
from rlframe.interfaces.records import Array
from rlframe.kernels import kernel
from rlframe.mdp.sampling import Dynamics
from rlframe.planning.table import draw


def _record(integers: str, floats: str = "") -> np.dtype[Any]:
    return np.dtype([(name, np.int64) for name in integers.split()] + [(name, np.float64) for name in floats.split()])


ROOT = _record("left", "low high")
"""The simulations not yet begun, and the range of the action values seen."""
NODE = _record("root visits", "guess value")
ARM = _record("visits draws link", "prior rewards q")
"""Visits count from the moment of choice, which spreads out walkers. A prior below 0 forbids the action."""
LINK = _record("node count next")
WALKER = _record("root node depth status")
NONE = 0
"""Link 0 ends a chain."""

IDLE, WALKING, ASKING, ARRIVED = range(4)
"""A walker is ASKING while it waits for the model, and has ARRIVED when its simulation is over but not backed up."""
MAX_MOVES = 2**20
"""In one call of ``walk``. No signal is handled until a kernel returns."""


class Graph(NamedTuple):
    roots: Array
    nodes: Array
    states: Array
    """[nodes,K] float64, which holds indices and float32 exactly."""
    arms: Array
    links: Array
    slots: Array
    """A hash table of nodes, with −1 where it is empty. Its length is a power of 2."""
    used: Array
    """The numbers of nodes and links so far."""
    walkers: Array
    paths: Array
    """[walkers,depth,2]: the node and the action of each step."""


class Rule(NamedTuple):
    gamma: float
    exploration: float
    guided: bool
    greedy: bool
    deterministic: bool


@kernel
def node_of(nodes: Array, states: Array, slots: Array, used: Array, root: int, state: Array) -> tuple[int, bool]:
    """The node of a state, and whether it had to be made."""
    code = np.uint64(root)
    for word in state.view(np.uint64):
        code = (code ^ word ^ (word >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    slot = np.int64(code >> np.uint64(32)) & (len(slots) - 1)
    while slots[slot] >= 0:
        node, column = slots[slot], 0
        while column < len(state) and states[node, column] == state[column]:
            column += 1
        if column == len(state) and nodes[node]["root"] == root:
            return node, False
        slot = (slot + 1) & (len(slots) - 1)
    node = slots[slot] = used[0]
    used[0] += 1
    nodes[node]["root"], states[node] = root, state
    return node, True


@kernel
def _choose(node: Any, arms: Array, root: Any, rule: Rule, uniform: float) -> int:
    """The action with the highest upper bound. ``uniform`` settles ties, so that each is equally likely."""
    spread = root["high"] - root["low"] if root["high"] > root["low"] else 1.0
    growth = np.sqrt(node["visits"] + 1) if rule.guided else np.sqrt(np.log(max(node["visits"], 1)))
    scale, best, highest, ties = rule.exploration * spread * growth, -1, -np.inf, 0
    for action in range(len(arms)):
        arm = arms[action]
        if arm["prior"] < 0:
            continue
        score = arm["q"] if arm["draws"] else node["value"]
        if rule.guided:
            score += scale * arm["prior"] / (1 + arm["visits"])
        else:
            score += scale / np.sqrt(arm["visits"]) if arm["visits"] else np.inf
        if best < 0 or score > highest:
            best, highest, ties = action, score, 1
        elif score == highest:  # The k-th takes over with the chance 1/k, and what is left of the number is uniform.
            ties += 1
            uniform *= ties
            best, uniform = (action, uniform) if uniform < 1 else (best, (uniform - 1) / (ties - 1))
    node["visits"] += 1
    arms[best]["visits"] += 1
    return best


@kernel
def _count(arm: Any, links: Array, used: Array, child: int, reward: float) -> None:
    """Add one outcome to an arm. A step that terminates has the child −1, and needs no link."""
    arm["draws"] += 1
    arm["rewards"] += reward
    if child >= 0:
        link = arm["link"]
        while link != NONE and links[link]["node"] != child:
            link = links[link]["next"]
        if link == NONE:
            link = used[1]
            used[1] += 1
            links[link]["node"], links[link]["next"], arm["link"] = child, arm["link"], link
        links[link]["count"] += 1


@kernel
def _move(walker: Any, path: Array, child: int, new: bool, deterministic: bool) -> None:
    """A simulation ends with the episode, at a new state, at the depth limit, or where it would go round for ever."""
    walker["node"], walker["depth"] = child, walker["depth"] + 1
    over = child < 0 or new or walker["depth"] == len(path)
    for depth in range(walker["depth"] if deterministic else 0):
        over |= path[depth, 0] == child
    walker["status"] = ARRIVED if over else WALKING


@kernel
def _back_up(nodes: Array, arms: Array, links: Array, root: Any, path: Array, rule: Rule) -> None:
    """From the leaf to the root, each node takes its values from those of its successors."""
    for depth in range(len(path) - 1, -1, -1):
        index = path[depth, 0]
        node = nodes[index]
        total, visits, highest, untried = node["guess"], 1, -np.inf, False
        for action in range(arms.shape[1]):
            arm = arms[index, action]
            untried |= arm["prior"] >= 0 and not arm["draws"]
            if arm["draws"]:
                future, link = 0.0, arm["link"]
                while link != NONE:
                    future += links[link]["count"] * nodes[links[link]["node"]]["value"]
                    link = links[link]["next"]
                q = arm["q"] = (arm["rewards"] + rule.gamma * future) / arm["draws"]
                total, visits, highest = total + arm["visits"] * q, visits + arm["visits"], max(highest, q)
                root["low"], root["high"] = min(root["low"], q), max(root["high"], q)
        node["value"] = (max(highest, node["guess"]) if untried else highest) if rule.greedy else total / visits


@kernel
def walk(graph: Graph, rule: Rule, table: Dynamics | None, stream: Array) -> Array:
    """Move each walker on until it needs the model or a new state's value. Returns the walkers that need the model.

    A ``table`` is drawn from here, and the one outcome of a deterministic model's arm is asked for only once.
    """
    roots, nodes, states, arms, links, slots, used, walkers, paths = graph
    state = np.empty(1)
    for index in range(len(walkers)):
        if walkers[index]["status"] == ARRIVED:
            walker = walkers[index]
            _back_up(nodes, arms, links, roots[walker["root"]], paths[index, : walker["depth"]], rule)
            walker["status"] = IDLE
    known, moves = used[0], 0
    for index in range(len(walkers)):
        walker, path = walkers[index], paths[index]
        root = roots[walker["root"]]
        while (walker["status"] != IDLE or root["left"]) and walker["status"] != ASKING and moves < MAX_MOVES:
            moves += 1
            if walker["status"] == IDLE:
                walker["node"], walker["depth"], walker["status"] = walker["root"], 0, WALKING
                root["left"] -= 1
            elif walker["node"] >= known:
                break
            elif walker["status"] == ARRIVED:
                _back_up(nodes, arms, links, root, path[: walker["depth"]], rule)
                walker["status"] = IDLE
            else:
                node = walker["node"]
                action = _choose(nodes[node], arms[node], root, rule, draws.uniform(stream))
                path[walker["depth"], 0], path[walker["depth"], 1], arm = node, action, arms[node, action]
                if rule.deterministic and arm["draws"]:
                    _move(walker, path, links[arm["link"]]["node"] if arm["link"] != NONE else -1, False, True)
                elif table is None:
                    walker["status"] = ASKING
                else:
                    state[0], reward, ended = draw(table, int(states[node, 0]), action, draws.uniform(stream))
                    child, new = (-1, False) if ended else node_of(nodes, states, slots, used, walker["root"], state)
                    if new:  # Until it has its guess, other walkers may back up through it.
                        nodes[child]["value"] = nodes[node]["value"]
                    _count(arm, links, used, child, reward)
                    _move(walker, path, child, new, rule.deterministic)
    return np.array([index for index in range(len(walkers)) if walkers[index]["status"] == ASKING], np.int64)


@kernel
def answer(graph: Graph, rule: Rule, asking: Array, after: Array, reward: Array, ending: Array) -> Array:
    """Give waiting walkers the model's outcomes. Returns the rows that made new nodes, in the order of those."""
    _, nodes, states, arms, links, slots, used, walkers, paths = graph
    made = np.zeros(len(asking), np.bool_)
    for row, index in enumerate(asking):
        walker, child = walkers[index], -1
        if not ending[row]:
            child, made[row] = node_of(nodes, states, slots, used, walker["root"], after[row])
        _count(arms[walker["node"], paths[index, walker["depth"], 1]], links, used, child, reward[row])
        _move(walker, paths[index], child, made[row], rule.deterministic)
    return np.flatnonzero(made)
