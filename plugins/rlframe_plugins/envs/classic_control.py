"""Gymnasium's classic control problems as compiled envs. Only their random numbers differ from Gymnasium's."""

from math import atan2, cos, pi, sin
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import Env
from gymnasium.spaces import Box, Discrete

from rlframe import Array, InputError, kernel, option
from rlframe.compiled import CompiledEnv, Spaces, uniform

_PACKAGE = "gymnasium.envs.classic_control"


class ClassicControl(CompiledEnv):
    assumes: ClassVar[dict[str, Any]]
    """The attributes of Gymnasium's env that the equations here take as given."""

    @classmethod
    def like(cls, env: Env[Any, Any]) -> Self:
        for name, assumed in cls.assumes.items():
            if not np.array_equal(value := getattr(env, name, None), assumed):  # type: ignore[arg-type]
                raise InputError(f"the env's {name} is {value}, but that of the compiled {cls.__name__} is {assumed}")
        held = {name.lstrip("_"): value for name, value in vars(env).items()}
        return cls.of(**{name: held[name] for name in cls.model_fields})


def _within(*high: float) -> Box:
    return Box(-np.array(high, np.float32), np.array(high, np.float32))


@kernel
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@kernel
def _wrap(angle: float) -> float:
    """The same angle, between −π and π."""
    return float(angle - 2 * pi * np.rint(angle / (2 * pi)))


_FALLEN = 12 * 2 * pi / 360


class CartPole(ClassicControl):
    """Balance a pole on a cart (Barto, Sutton and Anderson, 1983). The state is x, its speed, θ and its speed."""

    stands_for = f"{_PACKAGE}.cartpole:CartPoleEnv"
    assumes: ClassVar[dict[str, Any]] = {
        **{"gravity": 9.8, "masscart": 1, "masspole": 0.1, "total_mass": 1.1, "length": 0.5, "polemass_length": 0.05},
        **{"force_mag": 10, "tau": 0.02, "kinematics_integrator": "euler"},
        **{"x_threshold": 2.4, "theta_threshold_radians": _FALLEN},
    }

    sutton_barto_reward: bool = option(False, "Pay −1 for the fall and else 0, in place of 1 for every step.")

    def spaces(self) -> Spaces:
        return Spaces(_within(4.8, np.inf, 2 * _FALLEN, np.inf), Discrete(2))

    def reset(self, state: Array, rng: Array) -> None:
        for index in range(4):
            state[index] = uniform(rng, -0.05, 0.05)

    def step(self, state: Array, action: int, rng: Array) -> tuple[float, bool]:
        mass, pole, half, dt = 1.1, 0.1, 0.5, 0.02  # The whole mass, the pole's, and half its length.
        sine, cosine = sin(state[2]), cos(state[2])
        push = ((10.0 if action else -10.0) + pole * half * state[3] ** 2 * sine) / mass
        tipping = (9.8 * sine - cosine * push) / (half * (4 / 3 - pole * cosine**2 / mass))
        state[0] += dt * state[1]
        state[1] += dt * (push - pole * half * tipping * cosine / mass)
        state[2] += dt * state[3]
        state[3] += dt * tipping
        fallen = abs(state[0]) > 2.4 or abs(state[2]) > _FALLEN
        return (-1.0 if fallen else 0.0) if self.sutton_barto_reward else 1.0, fallen


class Pendulum(ClassicControl):
    """Swing a rod up with a weak motor. The state is its angle from the top, and its speed."""

    stands_for = f"{_PACKAGE}.pendulum:PendulumEnv"
    assumes: ClassVar[dict[str, Any]] = {"max_speed": 8, "max_torque": 2, "dt": 0.05, "m": 1, "l": 1}

    g: float = option(10.0, "The acceleration of gravity.")

    def spaces(self) -> Spaces:
        return Spaces(_within(1, 1, 8), _within(2), np.zeros(2))

    def reset(self, state: Array, rng: Array) -> None:
        state[0], state[1] = uniform(rng, -pi, pi), uniform(rng, -1.0, 1.0)

    def step(self, state: Array, action: Array, rng: Array) -> tuple[float, bool]:
        angle, speed, torque, dt = state[0], state[1], action[0], 0.05
        state[1] = _clip(speed + dt * (1.5 * self.g * sin(angle) + 3.0 * torque), -8.0, 8.0)
        state[0] = _wrap(angle + dt * state[1])
        return -(angle**2 + 0.1 * speed**2 + 0.001 * torque**2), False

    def observe(self, state: Array, obs: Array) -> None:
        obs[0], obs[1], obs[2] = cos(state[0]), sin(state[0]), state[1]

    def recover(self, obs: Array, state: Array) -> None:
        state[0], state[1] = atan2(obs[1], obs[0]), obs[2]


_Four = tuple[float, float, float, float]


@kernel
def _acrobot_rates(at: _Four, rates: _Four, time: float, torque: float) -> _Four:
    """The state's rate of change at ``at + time · rates``.

    It solves M θ'' = f for two links of mass, length and inertia 1, with their centres of mass halfway.
    """
    upper, lower = at[0] + time * rates[0], at[1] + time * rates[1]
    upper_speed, lower_speed = at[2] + time * rates[2], at[3] + time * rates[3]
    m11, m12, m22 = 3.5 + cos(lower), 1.25 + 0.5 * cos(lower), 1.25
    coriolis, lower_weight = 0.5 * sin(lower), 0.5 * 9.8 * sin(upper + lower)
    f1 = coriolis * lower_speed * (lower_speed + 2 * upper_speed) - 1.5 * 9.8 * sin(upper) - lower_weight
    f2 = torque - coriolis * upper_speed**2 - lower_weight
    determinant = m11 * m22 - m12**2
    return upper_speed, lower_speed, (m22 * f1 - m12 * f2) / determinant, (m11 * f2 - m12 * f1) / determinant


class Acrobot(ClassicControl):
    """Swing two links up by a motor between them (Sutton, 1996). The state is their angles, then their speeds."""

    stands_for = f"{_PACKAGE}.acrobot:AcrobotEnv"
    assumes: ClassVar[dict[str, Any]] = {
        **dict.fromkeys(("LINK_LENGTH_1", "LINK_MASS_1", "LINK_MASS_2", "LINK_MOI"), 1),
        **{"LINK_COM_POS_1": 0.5, "LINK_COM_POS_2": 0.5, "MAX_VEL_1": 4 * pi, "MAX_VEL_2": 9 * pi, "dt": 0.2},
        **{"AVAIL_TORQUE": [-1, 0, 1], "torque_noise_max": 0, "book_or_nips": "book"},
    }

    def spaces(self) -> Spaces:
        return Spaces(_within(1, 1, 1, 1, 4 * pi, 9 * pi), Discrete(3), np.zeros(4))

    def reset(self, state: Array, rng: Array) -> None:
        for index in range(4):
            state[index] = uniform(rng, -0.1, 0.1)

    def step(self, state: Array, action: int, rng: Array) -> tuple[float, bool]:
        """One step of the classical Runge-Kutta method."""
        at, torque, dt = (state[0], state[1], state[2], state[3]), action - 1.0, 0.2
        k1 = _acrobot_rates(at, at, 0.0, torque)
        k2 = _acrobot_rates(at, k1, dt / 2, torque)
        k3 = _acrobot_rates(at, k2, dt / 2, torque)
        k4 = _acrobot_rates(at, k3, dt, torque)
        for index in range(4):
            state[index] += dt / 6 * (k1[index] + 2 * k2[index] + 2 * k3[index] + k4[index])
        state[0], state[1] = _wrap(state[0]), _wrap(state[1])
        state[2], state[3] = _clip(state[2], -4 * pi, 4 * pi), _clip(state[3], -9 * pi, 9 * pi)
        is_up = -cos(state[0]) - cos(state[0] + state[1]) > 1
        return 0.0 if is_up else -1.0, is_up

    def observe(self, state: Array, obs: Array) -> None:
        for link in range(2):
            obs[2 * link], obs[2 * link + 1], obs[4 + link] = cos(state[link]), sin(state[link]), state[2 + link]

    def recover(self, obs: Array, state: Array) -> None:
        for link in range(2):
            state[link], state[2 + link] = atan2(obs[2 * link + 1], obs[2 * link]), obs[4 + link]


_VALLEY = {"min_position": -1.2, "max_position": 0.6, "max_speed": 0.07}


@kernel
def _drive(state: Array, push: float) -> None:
    """On the hill sin(3x), with a wall at its left end."""
    speed = _clip(state[1] + (push - 0.0025 * cos(3 * state[0])), -0.07, 0.07)
    state[0] = _clip(state[0] + speed, -1.2, 0.6)
    state[1] = max(speed, 0.0) if state[0] == -1.2 else speed


class MountainCar(ClassicControl):
    """Rock a weak car out of a valley (Moore, 1990). The state is its position and its speed."""

    stands_for = f"{_PACKAGE}.mountain_car:MountainCarEnv"
    assumes: ClassVar[dict[str, Any]] = _VALLEY | {"goal_position": 0.5, "force": 0.001, "gravity": 0.0025}

    goal_velocity: float = option(0.0, "The least speed at which the goal counts.")

    def spaces(self) -> Spaces:
        return Spaces(Box(np.array([-1.2, -0.07], np.float32), np.array([0.6, 0.07], np.float32)), Discrete(3))

    def reset(self, state: Array, rng: Array) -> None:
        state[0] = uniform(rng, -0.6, -0.4)

    def step(self, state: Array, action: Any, rng: Array) -> tuple[float, bool]:
        _drive(state, 0.001 * (action - 1))
        return -1.0, state[0] >= 0.5 and state[1] >= self.goal_velocity


class MountainCarContinuous(MountainCar):
    """The same with any push between −1 and 1, which costs fuel, and a prize at the goal."""

    stands_for = f"{_PACKAGE}.continuous_mountain_car:Continuous_MountainCarEnv"
    assumes: ClassVar[dict[str, Any]] = _VALLEY | {
        "goal_position": 0.45,
        "power": 0.0015,
        "min_action": -1,
        "max_action": 1,
    }

    def spaces(self) -> Spaces:
        return super().spaces()._replace(action=_within(1))

    def step(self, state: Array, action: Array, rng: Array) -> tuple[float, bool]:
        _drive(state, 0.0015 * action[0])
        arrived = state[0] >= 0.45 and state[1] >= self.goal_velocity
        return 100.0 * arrived - 0.1 * action[0] ** 2, arrived
