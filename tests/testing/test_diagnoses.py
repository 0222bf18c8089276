"""`rlframe check` catches each fault, and names it."""

from pathlib import Path

import pytest

from sandbox import cli_json, own_registry

FIXTURES = Path(__file__).with_name("fixtures")

# The plugin and its options, the check that fails, and words of the diagnosis.
ESTIMATORS = [
    ("time_limit_ends", "truncation_bootstraps", "a time limit is taken for an end"),
    ("trace_through_truncation", "stops_at_truncation", "runs through a truncation"),
    ("trace_through_termination", "stops_at_termination", "runs through a termination"),
    ("truncation_wins", "termination_ignores_next_value", "terminated and truncated"),
    ("integer_returns", "shapes", "rounds the returns"),
    ("centres_over_envs", "envs_apart", "depend on the other envs"),
    ("writes_into_rewards", "inputs_unmodified", "changed rollout.reward"),
    ("forgets_gamma", "discount", "gamma is left out"),
    ("negates", "advantage_follows_reward", "sign"),
    ("drops_the_edge", "short_windows", "the rollout's edge"),
    ("squeezes", "shapes", "squeeze"),
    ("crashes", "shapes", "return rollout.rewards"),
    ("no_range", "refuses_nonsense", "lam=95 is accepted"),
    ("hides_its_critic", "works_without_critic", "does need a critic"),
]
BUFFERS = [
    ("faulty fault=time_limit_ends", "samples", "a time limit is taken for an end"),
    ("faulty fault=full_discount", "n_step", "gamma**k for the k steps"),
    ("faulty fault=crosses_write_position", "wrap_around", "crosses the ring's write position"),
    ("faulty fault=empty_slot", "samples", "an empty slot"),
    ("faulty fault=never_the_last", "distribution", "off by one"),
    ("faulty fault=weighted_priority", "priorities", "taken from the weighted error"),
    ("faulty fault=weights_inverted", "priorities", "proportional to p^−β"),
    ("faulty fault=loses_rng", "state", "rng"),
    ("faulty fault=loses_priority", "state", "leaves something out"),
    ("assumes_even_envs", "uneven_envs", "transition.env"),
]
SOLVERS = [
    ("values fault=change_as_bound", "error_bound", "an unconverged iterate"),
    ("values fault=silent_cap", "admits_stopping_early", "without a word"),
    ("values fault=ignores_allowed", "allowed_actions", "mdp.allowed is ignored"),
    ("values fault=greedy_at_gamma_one", "undiscounted_policy_ends", "need not end"),
    ("policies fault=singular", "undiscounted", "singular"),
    ("policies fault=cycles", "ties", "equal up to rounding"),
]
AGENTS = [
    ("table fault=wrong_sign", "update", "wrong sign"),
    ("table fault=no_bootstrap", "value", "value target is broken"),
    ("table fault=no_discount", "discount", "gamma is left out"),
    ("table fault=double_discount", "discount", "applied twice"),
    ("table fault=time_limit_ends", "truncation", "a time limit is taken for an end"),
    ("table fault=truncation_wins", "termination", "if the step is truncated too"),
    ("table fault=bootstraps_from_reset", "episodes_apart", "next episode's first obs"),
    ("table fault=applies_start", "discrete_actions", "offset"),
    ("table fault=ignores_mask", "masks", "ignores `mask`"),
    ("table fault=reuses_array", "runs", "writes into one array"),
    ("table fault=needs_pickle", "runs", "seen is a set that cannot be saved"),
    ("table fault=unseeded", "determinism", "unseeded"),
    ("table fault=global_generator", "determinism", "global generator of numpy"),
    ("table fault=loses_steps", "resume", "does not restore steps"),
    ("table fault=shares_with_evaluation", "evaluation", "shares memory"),
    ("table fault=learns_when_greedy", "saved_policy", "without exploration changes q"),
    ("bandit fault=never_explores", "finds_the_best_arm", "does not explore"),
    ("predictor fault=time_limit_ends", "truncation", "a time limit is taken for an end"),
]
DEEP_AGENTS = [
    ("deep fault=normalizer_not_saved", "saved_policy", "normaliser"),
    ("deep fault=warm_up_in_env_units", "bounded_actions", "the env's units"),
    ("deep fault=one_row", "odd_batch", "one row"),
    ("deep fault=python_counter", "fast_equals_eager", "a Python value that changes"),
    ("deep fault=squashes", "update_unbounded", "squashed"),
]


def check(kind, file, plugin, *more, exit_code):
    with own_registry():
        arguments = kind, *plugin.split(), *more, "--plugin", FIXTURES / f"faulty_{file}.py"
        report = cli_json("check", *arguments, exit_code=exit_code)
    return {row["check"]: row["message"] for row in report["checks"] if row["status"] == "failed"}


@pytest.mark.parametrize(
    ("kind", "plugin", "failing", "words"),
    [
        pytest.param(kind, *row, id=f"{kind} {row[0]}")
        for kind, rows in {"estimator": ESTIMATORS, "buffer": BUFFERS, "solver": SOLVERS}.items()
        for row in rows
    ],
)
def test_a_fault_fails_its_own_check_and_no_other(kind, plugin, failing, words):
    failures = check(kind, f"{kind}s", plugin, exit_code=1)
    assert list(failures) == [failing]
    assert words in failures[failing]


@pytest.mark.parametrize(
    ("file", "plugin", "failing", "words"),
    [
        pytest.param(file, *row, id=row[0])
        for file, rows in {"agents": AGENTS, "deep_agents": DEEP_AGENTS}.items()
        for row in rows
    ],
)
def test_a_fault_in_an_agent_is_named(file, plugin, failing, words):
    assert words in check("agent", file, plugin, "--only", failing, exit_code=1)[failing]


@pytest.mark.parametrize(
    ("kind", "plugin"),
    [("buffer", "faulty"), ("solver", "values"), ("solver", "policies"), ("agent", "bandit"), ("agent", "predictor")],
)
def test_without_a_fault_it_passes(kind, plugin):
    assert not check(kind, f"{kind}s", plugin, exit_code=0)
