"""The gridworlds and mazes of Sutton and Barto's Reinforcement Learning: An Introduction."""

from abc import abstractmethod
from typing import Literal

import numpy as np
from pydantic import field_validator

from rlframe import Array, option
from rlframe.mdp import FiniteMDP, Layout, Problem

MOVES = {
    "↑": (-1, 0), "→": (0, 1), "↓": (1, 0), "←": (0, -1),
    "↗": (-1, 1), "↘": (1, 1), "↙": (1, -1), "↖": (-1, -1), "·": (0, 0),
}  # fmt: skip


class Map:
    """Rows of "." (free), "#" (wall), "S" (start) and "G" (goal). Without an S, any free cell may start."""

    def __init__(self, *rows: str, moves: int = 4) -> None:
        self.shape, self.moves = (len(rows), len(rows[0])), moves
        self.cells = np.array(list("".join(rows)))

    def successors(self, wind: Array | int = 0) -> Array:
        """[S,A]. The edge stops a move, a wall undoes it, and ``wind`` [S] pushes upwards."""
        here, steps = np.arange(len(self.cells)), np.array(list(MOVES.values())[: self.moves])
        row, column = np.divmod(here, self.shape[1])
        aimed = (row - wind)[:, None] + steps[:, 0], column[:, None] + steps[:, 1]
        there = np.ravel_multi_index(aimed, self.shape, mode="clip")
        return np.where(self.cells[there] == "#", here[:, None], there)

    def model(self, successors: Array, rewards: Array | float) -> FiniteMDP:
        state, action = np.indices(successors.shape)
        goal = self.cells[state] == "G"
        columns = (
            state,
            action,
            np.where(goal, state, successors),
            np.where(goal, 0, rewards),
            np.ones(goal.shape),
        )
        start = self.cells == ("S" if "S" in self.cells else ".")
        return FiniteMDP.from_dynamics(np.stack(columns, axis=-1).reshape(-1, 5), start=start / start.sum())

    def maze(self) -> FiniteMDP:
        successors = self.successors()
        return self.model(successors, self.cells[successors] == "G")

    def layout(self) -> Layout:
        marks = {cell: letter for cell, letter in enumerate(self.cells.tolist()) if letter in "#G"}
        return Layout(actions=tuple(MOVES)[: self.moves], grid=self.shape, marks=marks)


class GridProblem(Problem):
    """A maze, unless ``model`` says otherwise: reaching a goal pays 1."""

    shares_model = True

    @abstractmethod
    def map(self) -> Map: ...

    def model(self) -> FiniteMDP:
        return self.map().maze()

    def layout(self) -> Layout:
        return self.map().layout()


class Gridworld(GridProblem):
    """5x5 and endless. Two cells pay 10 and 5 and send the agent far away; hitting the edge costs 1."""

    def map(self) -> Map:
        return Map(*["....."] * 5)

    def model(self) -> FiniteMDP:
        grid = self.map()
        successors = grid.successors()
        rewards = np.where(successors == np.arange(25)[:, None], -1, 0)
        successors[1], rewards[1] = 21, 10
        successors[3], rewards[3] = 13, 5
        return grid.model(successors, rewards)


class SmallGridworld(GridProblem):
    """4x4, with an exit in two corners. Every move costs 1."""

    def map(self) -> Map:
        return Map("G...", "....", "....", "...G")

    def model(self) -> FiniteMDP:
        return self.map().model(self.map().successors(), -1)


class WindyGridworld(GridProblem):
    """7x10, with a wind that pushes upwards in the middle columns. Every move costs 1."""

    moves: Literal[4, 8, 9] = option(4, "4 straight moves, 8 king's moves, or those and staying.")

    def map(self) -> Map:
        return Map(*["." * 10] * 3, "S......G..", *["." * 10] * 3, moves=self.moves)

    def model(self) -> FiniteMDP:
        return self.map().model(self.map().successors(np.tile([0, 0, 0, 1, 1, 1, 2, 2, 1, 0], 7)), -1)


class DynaMaze(GridProblem):
    rows: tuple[str, ...] = option(
        [".......#G", "..#....#.", "S.#....#.", "..#......", ".....#...", "........."],
        "The map, in . (free), # (wall), S (start) and G (goal).",
        min_length=1,
    )

    @field_validator("rows")
    @classmethod
    def _is_a_map(cls, rows: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(map(len, rows))) > 1 or not {"S", "G"} <= set("".join(rows)) <= set(".#SG"):
            raise ValueError("should be equally long rows of . # S and G, with at least one S and one G")
        return rows

    def map(self) -> Map:
        return Map(*self.rows)


class BlockingMaze(GridProblem):
    """The gap in a long wall moves from the right to the left."""

    change_at: int = option(1000, "The number of steps after which the wall changes.", ge=0)

    def walls(self) -> tuple[str, str]:
        return "########.", ".########"

    def map(self, changed: bool = False) -> Map:
        wall = self.walls()[changed or not self.change_at]
        return Map("........G", "." * 9, "." * 9, wall, "." * 9, "...S.....")

    def change(self) -> tuple[int, FiniteMDP]:
        return self.change_at, self.map(changed=True).maze()


class ShortcutMaze(BlockingMaze):
    """A second gap opens in a long wall, nearer the goal."""

    change_at: int = option(3000, "The number of steps after which the gap opens.", ge=0)

    def walls(self) -> tuple[str, str]:
        return ".########", ".#######."


gridworld, small_gridworld, windy_gridworld = Gridworld.make, SmallGridworld.make, WindyGridworld.make
dyna_maze, blocking_maze, shortcut_maze = DynaMaze.make, BlockingMaze.make, ShortcutMaze.make
