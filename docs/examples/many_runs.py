"""Curves over many independent learners, each from one call of ``rlframe.train``."""

import tempfile

import numpy as np

import rlframe


def copies(name, runs, **kwargs):
    return {"id": f"rlframe/{name}-v0", "vector": "native", "num_envs": runs, "kwargs": kwargs}


def by_step(env, agent, steps, every=1, hooks=()):
    """The columns of metrics.csv, with a row after ``every`` steps of each learner."""
    runs = env["num_envs"]
    config = {"env": env, "agent": agent | {"independent": True}, "steps": steps * runs, "log_every": every * runs}
    with tempfile.TemporaryDirectory() as out:
        rows = rlframe.train(config | {"out": out, "eval": {"episodes": 0}}, hooks=hooks, progress=False).metrics
    return {name: np.array([row.get(name, np.nan) for row in rows]) for name in rows[-1]}


def by_episode(env, agent, episodes, measure):
    """``measure(agent, transition)`` summed over each episode, [runs, episodes]; and the agent."""
    totals = EpisodeTotals(env["num_envs"], episodes, measure)
    by_step(env, agent, 10**8, every=50, hooks=[totals])
    return totals.totals[:, :episodes], totals.agent


class EpisodeTotals:
    """A hook that sees every transition, and ends the run when each learner has had its episodes."""

    def __init__(self, runs, episodes, measure):
        self.episodes, self.measure = episodes, measure
        self.totals, self.finished = np.zeros((runs, episodes + 1)), np.zeros(runs, int)

    @rlframe.hookimpl
    def rlframe_run_start(self, training):
        self.agent, observe = training.agent, training.agent.observe

        def observe_and_measure(step):
            metrics = observe(step)
            self.totals[step.env, self.finished[step.env].clip(max=self.episodes)] += self.measure(self.agent, step)
            self.finished[step.env] += step.terminated | step.truncated
            return metrics

        self.agent.observe = observe_and_measure

    @rlframe.hookimpl
    def rlframe_metrics(self, training):
        if self.finished.min() >= self.episodes:
            training.finish()
