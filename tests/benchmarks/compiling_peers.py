"""Times Rejax or RLtools for throughput.py, which starts it with the Python of that peer's own environment.

    python compiling_peers.py PEER WORKLOAD [--cores N] [--steps N]

For each line of input it trains anew, and prints its steps a second and peak megabytes. With --steps it trains for
so many and exits, for startup.py.
"""

import argparse
import os
import resource
import sys
import time
from functools import cache, partial

import off_policy_workloads
import on_policy_workloads

WORKLOADS = on_policy_workloads.WORKLOADS | off_policy_workloads.WORKLOADS


def rejax_trainer(name, workload):
    """Each of these gives a function that starts a run, and returns the function that trains on for some steps."""
    import jax
    import rejax

    agent, shared = workload.agent, {"env": workload.env, "num_envs": workload.num_envs, "learning_rate": 3e-4}
    if agent["name"] == "ppo":
        iteration = workload.num_envs * agent["rollout_steps"]
        algorithm = rejax.PPO.create(
            **shared,
            num_steps=agent["rollout_steps"],
            num_epochs=agent["epochs"],
            num_minibatches=iteration // agent["batch_size"],
            max_grad_norm=0.5,
            agent_kwargs={"activation": "tanh"},
        )
    else:
        iteration, sizes = workload.num_envs, {"hidden_layer_sizes": agent["network"]["hidden"]}
        algorithm = rejax.SAC.create(
            **shared, **sizes, batch_size=agent["batch_size"], fill_buffer=agent["warmup_steps"]
        )

    @jax.jit
    def iterate(state, count):
        return jax.lax.fori_loop(0, count, lambda _, state: algorithm.train_iteration(state), state)

    def start():
        # Each state is of a new class, for which JAX would compile again. So every run starts from the same one.
        state = first

        def train(steps):
            nonlocal state
            state = jax.block_until_ready(iterate(state, -(-steps // iteration)))

        return train

    # Python's numbers become arrays of a definite type, or the second call would be compiled too.
    first = jax.tree.map(
        lambda x: jax.numpy.asarray(x, jax.numpy.result_type(x)), jax.jit(algorithm.init_state)(jax.random.key(0))
    )
    return start


def rltools_trainer(name, workload):
    import gymnasium
    import rltools

    def make_env():
        env = gymnasium.wrappers.RescaleAction(gymnasium.make(workload.env), -1, 1)
        env.reset(seed=0)
        return env

    agent, options = workload.agent, {}
    for network in ("ACTOR", "CRITIC"):
        options |= {
            f"{network}_BATCH_SIZE": agent["batch_size"],
            f"{network}_HIDDEN_DIM": agent["network"]["hidden"][0],
        }
    module = rltools.SAC(
        make_env,
        interface_name=name.replace("-", "_"),
        enable_evaluation=False,
        STEP_LIMIT=workload.warmup + workload.steps + 1,
        OPTIMIZER_ALPHA=agent["lr"],
        **options,
    )

    def start():
        state = module.State(0)

        def train(steps):
            for _ in range(steps):
                state.step()

        return train

    return start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer", choices=["rejax", "rltools"])
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--cores", type=int)
    parser.add_argument("--steps", type=int)
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The peers print.
    workload = WORKLOADS[options.workload]
    prepare = cache(
        partial({"rejax": rejax_trainer, "rltools": rltools_trainer}[options.peer], options.workload, workload)
    )
    if options.steps:
        prepare()()(options.steps)
        return
    for _ in sys.stdin:  # Nothing is loaded or compiled before, while another contender is timed.
        train = prepare()()
        train(workload.warmup)
        began = time.perf_counter()
        train(workload.steps)
        rate = workload.steps / (time.perf_counter() - began)
        print(rate, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, file=answers, flush=True)


if __name__ == "__main__":
    main()
