"""Features x(s) for linear value functions (Sutton and Barto, section 9.5)."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pydantic import field_validator

from rlframe import Array, InputError, kernel, option
from rlframe.spaces import Observations
from rlframe.tabular import Active, Features, FeatureSpec

MAX_WAVES = 10_000


class OneHot(FeatureSpec):
    """A table: one weight for each state."""

    def build(self, observations: Observations) -> Features:
        if not observations.states:
            raise InputError("one_hot needs finite observations; for a grid, use {name: tiles, tilings: 1}")
        return Features(Active.one_hot, np.broadcast_to(1.0, observations.states), tabular=True)


class Matrix(FeatureSpec):
    """Any features of a finite space, as a row for each state. The step size is used as it is."""

    quick: ClassVar[dict[str, Any]] = {"rows": np.eye(5).tolist()}  # For the five states of `rlframe check`.

    rows: tuple[tuple[float, ...], ...] = option(..., "The features of each state.", min_length=1)

    @field_validator("rows")
    @classmethod
    def _is_a_matrix(cls, rows: tuple[tuple[float, ...], ...]) -> tuple[tuple[float, ...], ...]:
        if len(set(map(len, rows))) > 1 or not rows[0]:
            raise ValueError("should be equally long, and not empty")
        return rows

    def build(self, observations: Observations) -> Features:
        if len(self.rows) != observations.states:
            has = f"{observations.states:,} states" if observations.states else "observations that are not finite"
            raise InputError(("rows", f"has {len(self.rows):,} rows, but the env has {has}"))
        matrix = np.array(self.rows)
        return _dense(lambda obs: matrix.take(obs, 0), np.linalg.lstsq(matrix, np.ones(len(matrix)))[0], 1.0)


class Scaled(FeatureSpec):
    """Features of the coordinates, each brought to [0,1]: by its bounds, or by tanh where it has none."""

    low: tuple[float, ...] | None = option(None, "The least value of each coordinate; null takes the env's.")
    high: tuple[float, ...] | None = option(None, "The greatest value of each coordinate; null takes the env's.")

    def unit_cube(self, observations: Observations) -> tuple[Callable[[Array], Array], int]:
        """The map from observations [n,...] to [n,D], and D."""
        low, high = _bounds(observations)
        for name, bound, given in ("low", low, self.low), ("high", high, self.high):
            if given is not None and len(given) != len(bound):
                raise InputError((name, f"should have {len(bound)} numbers, one for each coordinate"))
            bound[:] = bound if given is None else given
        if (self.low or self.high) and (low >= high).any():
            raise InputError(("low", f"should be below high, but is not in coordinate {(low >= high).argmax()}"))
        endless = (np.abs(low) > 1e30) | (np.abs(high) > 1e30)
        low[endless], high[endless] = -1, 1
        span, squashes = np.where(high > low, high - low, 1), endless.any()
        origin = np.zeros(1) if observations.states else observations.origin.ravel()  # Encoding has subtracted it.
        shifted = origin.any()

        def scaled(obs: Array) -> Array:
            x = observations.coordinates(obs) if observations.states else obs.reshape(len(obs), -1)
            x = x + origin if shifted else x
            unit = ((np.where(endless, np.tanh(x, dtype=np.float64), x) if squashes else x) - low) / span
            return np.minimum(np.maximum(unit, 0), 1, out=unit)

        return scaled, len(low)


class Tiles(Scaled):
    """Tile coding: overlapping grids, shifted by odd multiples (1, 3, 5, …) of a tile over `tilings`."""

    tilings: int = option(8, "The grids; best a power of 2, and at least 4 a coordinate.", ge=1, le=1024)
    tiles: int = option(8, "The tiles that span each coordinate.", ge=1, le=1_000_000)
    max_size: int = option(262_144, "More tiles than this share weights by a hash.", ge=1024, le=100_000_000)

    def build(self, observations: Observations) -> Features:
        scaled, dimensions = self.unit_cube(observations)
        tilings, tiles = self.tilings, self.tiles
        each = self.max_size // tilings
        hashed = dimensions * math.log(tiles + 1) > math.log(each)
        each = each if hashed else (tiles + 1) ** dimensions

        def encode(obs: Array) -> Active:
            rows = np.empty((len(obs), tilings), np.int64)
            _tile(scaled(obs), tiles, each, hashed, rows)
            return Active(rows, np.ones(rows.shape))

        return Features(encode, np.broadcast_to(1 / tilings, tilings * each), tilings, float(tilings))


class Fourier(Scaled):
    """The Fourier basis: cos(π c·s) for each vector c of whole numbers up to `order`, with the step size α/‖c‖."""

    order: int = option(3, "The highest frequency along a coordinate.", ge=0, lt=MAX_WAVES)
    coupled: bool = option(True, "Whether a wave may run across several coordinates.")

    def build(self, observations: Observations) -> Features:
        scaled, dimensions = self.unit_cube(observations)
        if ((self.order + 1) ** min(dimensions, 64) if self.coupled else 1 + self.order * dimensions) > MAX_WAVES:
            problem = f"makes more than {MAX_WAVES:,} features of {dimensions} coordinates"
            raise InputError(("order", f"{problem}; lower it{' or set coupled=false' * self.coupled}"))
        if self.coupled:
            waves = np.array(list(product(range(self.order + 1), repeat=dimensions)), float)
        else:
            along = np.kron(np.eye(dimensions), np.arange(1, self.order + 1)[:, None])
            waves = np.vstack([np.zeros(dimensions), along])
        scale = np.maximum(np.linalg.norm(waves, axis=1), 1) ** -0.5
        constant = np.where(waves.any(axis=1), 0.0, 1.0)
        return _dense(lambda obs: scale * np.cos(np.pi * scaled(obs) @ waves.T), constant, float(scale @ scale))


def _dense(values: Callable[[Array], Array], constant: Array, norm: float) -> Features:
    rows = np.arange(len(constant))[None]
    return Features(lambda obs: Active(rows.repeat(len(obs), 0), values(obs)), constant, rows.size, norm, binary=False)


def _bounds(observations: Observations) -> tuple[Array, Array]:
    """Of each coordinate of a finite space, or of each column of an array."""
    bounds = []
    for part in observations.parts:
        if isinstance(part.space, spaces.Box):
            bounds.append(np.stack([part.space.low.ravel(), part.space.high.ravel()]))
        elif observations.states:
            bounds.append(np.stack([part.start, np.add(part.start, part.counts) - 1]))
        else:
            bounds.append(np.stack([np.zeros(part.width), np.ones(part.width)]))
    low, high = np.hstack(bounds, dtype=np.float64)
    return low, high


@kernel
def _tile(unit: Array, tiles: int, each: int, hashed: bool, rows: Array) -> None:
    tilings = rows.shape[1]
    for i in range(len(unit)):
        for tiling in range(tilings):
            cell = 0
            for d in range(unit.shape[1]):
                fine = min(int(unit[i, d] * tiles * tilings), tiles * tilings - 1)
                cell = cell * (tiles + 1) + (fine + tiling * (2 * d + 1) % tilings) // tilings
                if hashed:  # Knuth's multiplicative hash, with its high bits folded down.
                    cell = ((cell + 1) & 0x7FFFFFFF) * 2654435761 & 0x7FFFFFFF
                    cell ^= cell >> 15
            rows[i, tiling] = tiling * each + cell % each
