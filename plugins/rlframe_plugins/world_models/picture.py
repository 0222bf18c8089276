"""A picture of what a model sees and dreams."""

import os
from typing import Any

import gymnasium
import numpy as np
from matplotlib.figure import Figure

from rlframe import Array, InputError, Model, Policy, action_of
from rlframe.spaces import has_channels_last


def frames(policy: Policy, env: gymnasium.Env[Any, Any], *, shown: int, dreamed: int, seed: int) -> dict[str, Array]:
    """The "real", "reconstructed" and "dreamed" observations [T,...] of the first steps of an episode.

    The dream is shown the first ``shown`` observations, and from there on gets only the policy's real actions.
    """
    model, context = getattr(policy.agent, "model", None), policy.context
    if not isinstance(model, Model) or not model.ready:
        raise InputError(f"a dream needs a policy with a trained model, but that of {policy.name} has none")
    if shown < 1 or dreamed < 1:
        raise InputError(f"shown and dreamed should be at least 1, but are {shown} and {dreamed}")
    obs, info = env.reset(seed=seed)
    rng, only, over = np.random.default_rng(seed), np.zeros(1, np.int64), False
    real, actions = [context.observations.encode([obs])], []
    policy.reset()
    while len(real) < shown + dreamed and not over:
        mask = context.actions.encode_mask([info["action_mask"]]) if "action_mask" in info else None
        actions.append(action_of(policy.agent.act(real[-1], explore=False, mask=mask)))
        obs, reward, terminated, truncated, info = env.step(context.actions.decode(actions[-1])[0])
        policy.agent.after_step(only, actions[-1], np.array([reward]))
        real.append(context.observations.encode([obs]))
        over = terminated or truncated
    policy.reset()

    filtered = [model.start(real[0], None)[0]]
    for action, seen in zip(actions, real[1:], strict=True):
        filtered.append(model.filter(filtered[-1], action, seen))
    dream = filtered[:shown]
    for action in actions[shown - 1 :]:
        dream.append(model.step(dream[-1], action, rng).state)
    decoded = (model.observation(np.concatenate(states)) for states in (filtered, dream))
    return dict(zip(("real", "reconstructed", "dreamed"), (np.concatenate(real), *decoded), strict=True))


def draw(
    policy: Policy,
    env: gymnasium.Env[Any, Any],
    file: str | os.PathLike[str],
    *,
    shown: int = 4,
    dreamed: int = 16,
    seed: int = 0,
) -> None:
    """Write the three rows of ``frames`` to an image file, whose ending chooses the format."""
    observations = policy.context.observations
    if len(observations.shape) < 2 or not observations.parts[0].is_image:
        raise InputError(f"a picture needs observations that are images, but these are {observations.space!s:.120}")
    rows = frames(policy, env, shown=shown, dreamed=dreamed, seed=seed)
    low, high, count = float(rows["real"].min()), float(rows["real"].max()), len(rows["real"])
    figure = Figure(figsize=(1.2 + 0.6 * count, 2.2), layout="constrained")
    for (name, row), panels in zip(rows.items(), figure.subplots(3, count, squeeze=False), strict=True):
        panels[0].set_ylabel(name, rotation=0, ha="right", va="center")
        for time, (obs, panel) in enumerate(zip(row, panels, strict=True)):
            panel.imshow(_image(np.clip((obs - low) / (high - low or 1), 0, 1)), cmap="gray", vmin=0, vmax=1)
            panel.set(xticks=[], yticks=[], title=str(time) if name == "real" else "")
    figure.savefig(file)


def _image(obs: Array) -> Array:
    """[H,W,3] or [H,W]. Of a stack, the newest frame; of other than three channels, their mean."""
    if obs.ndim == 2:
        return obs
    image = obs if has_channels_last(obs.shape) else np.moveaxis(obs, -3, -1)
    image = image[-1] if image.ndim == 4 else image
    return np.asarray(image if image.shape[-1] == 3 else image.mean(-1))
