import numpy as np
from scipy import special

from rlframe import Array, option
from rlframe.mdp import FiniteMDP, Layout, Problem


class CarRental(Problem):
    """Jack's car rental. Overnight he moves cars between two sites; by day he rents them out.

    State n1·(capacity+1) + n2 has n1 cars at the first site and n2 at the second. Action
    max_move + k moves k cars from the first to the second. A step pays the day's expected profit.
    """

    shares_model = True

    capacity: int = option(20, "The most cars at a site.", ge=1, le=40)
    max_move: int = option(5, "The most cars moved in a night.", ge=0, le=20)
    rent: float = option(10, "The income from a rental.", ge=0)
    move_cost: float = option(2, "The cost of moving a car.", ge=0)

    def model(self) -> FiniteMDP:
        size, moves = self.capacity + 1, np.arange(-self.max_move, self.max_move + 1)
        first, second = np.divmod(np.arange(size * size)[:, None], size)
        first, second = first - moves, second + moves
        allowed = (first >= 0) & (second >= 0)
        first, second = first.clip(0, self.capacity), second.clip(0, self.capacity)
        (evening_1, rented_1), (evening_2, rented_2) = day(size, 3, 3), day(size, 4, 2)
        transitions = evening_1[first][..., :, None] * evening_2[second][..., None, :] * allowed[..., None, None]
        rewards = self.rent * (rented_1[first] + rented_2[second]) - self.move_cost * np.abs(moves)
        return FiniteMDP(transitions.reshape(*allowed.shape, -1), rewards, allowed=allowed)

    def layout(self) -> Layout:
        moves = tuple(f"{move:+}" if move else "0" for move in range(-self.max_move, self.max_move + 1))
        return Layout(actions=moves, grid=(self.capacity + 1, self.capacity + 1))


def day(size: int, requests: float, returns: float) -> tuple[Array, Array]:
    """For each morning stock at one site: the distribution of the evening stock, and the mean rentals."""
    left, restocked, rented = np.zeros((size, size)), np.zeros((size, size)), np.zeros(size)
    for cars in range(size):
        rentals = capped_poisson(requests, cars)
        left[cars, : cars + 1], rented[cars] = rentals[::-1], rentals @ np.arange(cars + 1)
        restocked[cars, cars:] = capped_poisson(returns, size - 1 - cars)
    return left @ restocked, rented


def capped_poisson(mean: float, cap: int) -> Array:
    """The distribution of min(X, cap), tail included."""
    below = np.arange(cap)
    tail = special.pdtrc(cap - 1, mean) if cap else 1.0
    return np.append(np.exp(below * np.log(mean) - mean - special.gammaln(below + 1)), tail)


make = CarRental.make
