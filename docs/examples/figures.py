"""Draws a figure of Sutton and Barto's Reinforcement Learning: An Introduction, and prints its numbers.

python docs/examples/figures.py NAME
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium
import matplotlib.pyplot as plt
import numpy as np
from many_runs import by_episode, by_step, copies

import rlframe
from rlframe.mdp import follow


def panels(*labels):
    """One set of axes for each (title, x, y)."""
    _, axes = plt.subplots(1, len(labels), figsize=(max(5.5, 4 * len(labels)), 3.2), layout="constrained")
    for ax, (title, x, y) in zip(np.atleast_1d(axes), labels, strict=True):
        ax.set(title=title, xlabel=x, ylabel=y)
    return axes


def draw(ax, curve, label, **style):
    ax.plot(np.arange(1, len(curve) + 1), curve, label=label, linewidth=1, **style)
    ax.legend(fontsize=8, frameon=False)


def testbed():
    """Figures 2.2 to 2.5."""
    optimal = "share of optimal pulls"
    axes = panels(
        ("ε-greedy", "step", "mean reward"),
        ("Optimism and uncertainty", "step", optimal),
        ("Gradient bandits, means near 4", "step", optimal),
    )
    methods = [(0, f"ε = {epsilon}", {"name": "epsilon_greedy", "epsilon": epsilon}) for epsilon in (0, 0.01, 0.1)]
    methods += [
        (1, "ε = 0.1, α = 0.1", {"name": "epsilon_greedy", "lr": 0.1}),
        (1, "greedy, Q₀ = 5, α = 0.1", {"name": "epsilon_greedy", "epsilon": 0, "lr": 0.1, "initial_value": 5}),
        *((1, f"UCB, c = {c}", {"name": "ucb", "c": c}) for c in (2, 1)),
        (1, "Thompson", {"name": "thompson"}),
    ]
    methods += [
        (
            2,
            f"α = {lr}, {'with' if baseline else 'no'} baseline",
            {"name": "gradient_bandit", "lr": lr, "baseline": baseline},
        )
        for lr in (0.1, 0.4)
        for baseline in (True, False)
    ]
    axes[2].set_ylim(-0.1, 1)
    print("mean reward; in the last 100 steps; share of optimal pulls in those")
    for panel, label, agent in methods:
        curves = by_step(copies("Testbed", 2000, problems=2000, centre=4 * (panel == 2)), agent, 1000)
        reward, share = curves["return"], curves["optimal"]
        draw(axes[panel], share if panel else reward, label)
        print(f"{label:26} {reward.mean():.3f} {reward[-100:].mean():.3f} {share[-100:].mean():.3f}")


def random_walk():
    """Example 6.2."""
    values, errors = panels(("TD(0), α = 0.1, at the end", "state", "value"), ("Error", "episode", "RMS error"))
    for estimator, rates, line in ("monte_carlo", (0.01, 0.02, 0.04), "--"), ("td", (0.05, 0.15, 0.1), "-"):
        for lr in rates:
            config = {"name": "prediction", "estimator": estimator, "lr": lr, "gamma": 1, "initial_value": 0.5}
            error, agent = by_episode(
                copies("RandomWalk", 1000), config, 100, lambda agent, step: agent.value_errors() * step.terminated
            )
            draw(errors, error.mean(axis=0), f"{estimator}, α = {lr}", linestyle=line)
            print(
                f"{estimator}, α = {lr}: error {error[:, 24].mean():.3f} after 25, {error[:, -1].mean():.3f} after 100"
            )
    errors.set_ylim(0, 0.3)
    learned = agent.weights.reshape(1000, -1)[:, 1:6]
    values.errorbar(list("ABCDE"), learned.mean(axis=0), learned.std(axis=0), label="learned, mean and deviation")
    values.plot(np.arange(1, 6) / 6, "k:", label="exact")
    values.legend(fontsize=8, frameon=False)
    print("mean values by TD:", learned.mean(axis=0).round(3))


def cliff():
    """Example 6.6."""
    ax = panels(("Cliff walking, ε = 0.1", "episode", "return while learning"))
    for name in "sarsa", "q_learning", "expected_sarsa":
        agent = {"name": name, "gamma": 1, "lr": 0.5, "epsilon": 0.1}
        returns, _ = by_episode(copies("Model", 500, env="CliffWalking-v1"), agent, 500, lambda _, step: step.reward)
        draw(ax, returns.mean(axis=0), name)
        print(f"{name}: {returns[:, -100:].mean():.1f} in the last 100 episodes")
    ax.set_ylim(-100, 0)


def maximization_bias():
    """Figure 6.5."""
    ax = panels(("Maximisation bias", "episode", "share that goes left"))
    for name in "q_learning", "double_q":
        agent = {"name": name, "gamma": 1, "lr": 0.1, "epsilon": 0.1}
        left, _ = by_episode(copies("MaximizationBias", 4000), agent, 300, lambda _, step: step.obs == 1)
        draw(ax, share := left.mean(axis=0), name)
        later = f"{share[49]:.3f} in episode 50, {share[99]:.3f} in 100, {share[280:].mean():.3f} in 281 to 300"
        print(f"{name}: at most {share.max():.3f} (episode {share.argmax() + 1}), {later}")
    ax.axhline(0.05, color="k", linestyle=":", linewidth=1)


def dyna():
    """Figures 8.2, 8.4 and 8.5."""
    changing = ((f"{name} maze", "step", "episodes finished") for name in ("Blocking", "Shortcut"))
    maze, blocking, shortcut = panels(("Dyna maze", "episode", "steps"), *changing)
    book = {"name": "dyna_q", "gamma": 0.95, "epsilon": 0.1, "model_lr": 1}
    for n in 0, 5, 50:
        lengths, _ = by_episode(copies("DynaMaze", 30), book | {"lr": 0.1, "planning_steps": n}, 50, lambda *_: 1)
        draw(maze, steps := lengths.mean(axis=0), f"{n} planning steps")
        print(f"n = {n}: under 25 steps from episode {(steps < 25).argmax() + 1}, {steps[-10:].mean():.1f} at the end")
    maze.set(xlim=(2, 50), ylim=(0, 900))
    for ax, name, change, steps, n, kappa in (
        (blocking, "BlockingMaze", 1000, 3000, 10, 1e-4),
        (shortcut, "ShortcutMaze", 3000, 6000, 50, 1e-3),
    ):
        for label, bonus in ("Dyna-Q", 0), ("Dyna-Q+", kappa):
            agent = book | {"lr": 1, "planning_steps": n, "bonus": bonus}
            curves = by_step(copies(name, 30, change_at=30 * change), agent, steps, every=20)
            ax.plot(curves["step"] / 30, finished := curves["episodes"] / 30, label=label, linewidth=1)
            print(f"{name}, {label}: {finished[-1] - finished[-51]:.0f} episodes in the last 1,000 steps")
        ax.axvline(change, color="k", linestyle=":", linewidth=1)
        ax.legend(fontsize=8, frameon=False)


def baird():
    """Figure 11.2."""
    sampled, expected = panels(
        ("Semi-gradient off-policy TD", "step", "weight"), ("Its expectation", "sweep", "weight")
    )
    history = []

    class Weights:
        @rlframe.hookimpl
        def rlframe_metrics(self, training):
            self.spec = training.config.agent
            history.append(training.agent.weights.copy())

    with TemporaryDirectory() as out:
        rlframe.train("prediction-baird", {"log_every": 1, "out": out}, hooks=[hook := Weights()], progress=False)
    x, weights = np.array(hook.spec.features.rows), [np.array(hook.spec.initial_weights)]
    chain, _ = follow(gymnasium.make("rlframe/Baird-v0").unwrapped.model, [1] * 7)
    for _ in range(1000):
        values = x @ weights[-1]
        weights.append(weights[-1] + 0.01 / 7 * x.T @ (0.99 * chain @ values - values))
    for ax, curves in (sampled, np.array(history)), (expected, np.array(weights[1:])):
        for index, curve in enumerate(curves.T):
            draw(ax, curve, {0: "w₁ to w₆", 6: "w₇", 7: "w₈"}.get(index), color=f"C{max(index - 5, 0)}")
        print(f"{ax.get_title()}: {curves[-1].round(6).tolist()}")


def mountain_car():
    """Figures 10.1 and 10.2."""
    curves, costs = panels(
        ("Sarsa on 8 tilings", "episode", "steps"), ("Cost to go, α = 0.5/8", "position", "velocity")
    )
    env = {"id": "MountainCar-v0", "num_envs": 5, "max_episode_steps": 10_000}
    for lr in 0.1, 0.2, 0.5:
        config = {"name": "linear_sarsa", "gamma": 1, "lam": 0, "lr": lr, "epsilon": 0}
        lengths, agent = by_episode(env, config, 300, lambda *_: 1)
        curves.plot(np.arange(5, 300, 10), lengths.reshape(5, 30, 10).mean(axis=(0, 2)), label=f"α = {lr}/8")
        first, last = lengths[:, :10].mean(), lengths[:, -50:].mean()
        print(f"α = {lr}/8: {first:.0f} steps in the first 10 episodes, {last:.0f} in the last 50")
    curves.set_yscale("log")
    curves.legend(fontsize=8, frameon=False)
    grid = np.meshgrid(np.linspace(-1.2, 0.5, 60), np.linspace(-0.07, 0.07, 60))
    q = agent.features(np.stack(grid, axis=-1).reshape(-1, 2)).dot(agent.weights)
    plt.colorbar(costs.pcolormesh(*grid, -q.max(axis=1).reshape(60, 60)))


if __name__ == "__main__":
    figures = {f.__name__: f for f in (testbed, random_walk, cliff, maximization_bias, dyna, baird, mountain_car)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=figures)
    name = parser.parse_args().name
    figures[name]()
    plt.savefig(path := Path(__file__).parents[1] / "figures" / f"{name}.png", dpi=80)
    print(f"saved {path}")
