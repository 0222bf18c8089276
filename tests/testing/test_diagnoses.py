"""`rlframe check` catches each fault, and names it."""

from pathlib import Path

import pytest

from rlframe.wiring.registry import plural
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
    ("trace_without_gamma", "discounts_its_trace", "gamma is left out of the trace"),
    ("squares_gamma", "equals_monte_carlo", "at lam=1, gamma=0.9 its"),
    ("optimistic", "unbiased", "the mean advantage"),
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
    ("faulty fault=only_images_time_limit_ends", "samples", "a time limit is taken for an end"),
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
MODELS = [
    ("memory fault=column", "steps", "reward and ending should be [B]"),
    ("memory fault=unseeded", "steps", "a generator other than `rng`"),
    ("memory fault=ignores_action", "predicts", "the mean reward is off"),
    ("memory fault=loses_count", "resume", "does not restore model.seen;"),
    ("history fault=forgets_action", "predicts", "depends on the step before is off"),
    ("history fault=in_place", "predicts", "filter changed its state"),
]
LOGGERS = [
    ("notes fault=undecorated", "hooks", "would never be called"),
    ("notes fault=cannot_resume", "follows_a_run", "FileExistsError"),
    ("notes fault=explores", "follows_a_run", "a hook changes what it is shown"),
]
LAUNCHERS = [("threads threads=2", "tasks", "at the same time")]
NETWORKS = [
    ("plain fault=two_outputs", "outputs", "[6, 2], not [6, 7]"),
    ("plain fault=squeezes", "outputs", "a batch of 1"),
    ("plain fault=drops_action", "uses_its_inputs", "do not depend on action"),
    ("plain fault=mixes_rows", "rows_apart", "depends on the other rows"),
    ("plain fault=plain_list", "registers_its_weights", "nn.ModuleList"),
    ("plain fault=unseeded", "seeded", "first.weight"),
    ("plain fault=loses_count", "resume", "network.lost"),
    ("promising fault=counts", "fast_equals_eager", "calls"),
]
MEMORIES = [
    ("leaky fault=tuple_state", "outputs", "joined with torch.cat"),
    ("leaky fault=in_place", "keeps_its_arguments", "valuing the next observation advances the state"),
    ("leaky fault=keeps_state", "keeps_nothing_else", "leaks from one sequence into the next"),
    ("leaky fault=mixes_layers", "rows_apart", "mixes layers or time with envs"),
    ("leaky fault=returns_old_state", "remembers", "the stored state is one step late"),
    ("leaky fault=padding_in_mean", "looks_back_only", "a mean or a normalisation takes in the time axis"),
    ("leaky fault=last_state", "looks_back_only", "taken after the padding"),
    ("leaky fault=starts_from_zero", "starts_from_state", "starts every sequence from 0"),
    ("leaky fault=late_states", "states_in_step", "one step late"),
    ("leaky fault=no_reset", "restarts", "not reset between episodes"),
    ("leaky fault=late_reset", "restarts", "after the step, and not before it"),
    ("leaky fault=restarts_from_zero", "restarts", "takes the state in `stored`"),
    ("leaky fault=resets_all", "restarts", "every row when any does"),
    ("leaky fault=detaches", "gradient", "the state is detached"),
]
UPDATES = [
    ("late fault=critic_changes_late", "fast_equals_eager", "a replay differs from eager in LateAgent.update"),
    ("late fault=closure", "resume", "the variable count in the closure of counted"),
    ("train_mode", "first_ratio", "train mode"),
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
ONE_FAULT = {
    "estimator": ESTIMATORS,
    "buffer": BUFFERS,
    "solver": SOLVERS,
    "memory": MEMORIES,
    "model": MODELS,
    "logger": LOGGERS,
    "launcher": LAUNCHERS,
}


def check(kind, file, plugin, *more, exit_code, status="failed"):
    with own_registry():
        arguments = kind, *plugin.split(), *more, "--plugin", FIXTURES / f"faulty_{file}.py"
        report = cli_json("check", *arguments, exit_code=exit_code)
    return {row["check"]: row["message"] for row in report["checks"] if row["status"] == status}


@pytest.mark.parametrize(
    ("kind", "plugin", "failing", "words"),
    [pytest.param(kind, *row, id=f"{kind} {row[0]}") for kind, rows in ONE_FAULT.items() for row in rows],
)
def test_a_fault_fails_its_own_check_and_no_other(kind, plugin, failing, words):
    failures = check(kind, plural(kind), plugin, exit_code=1)
    assert list(failures) == [failing]
    assert words in failures[failing]


@pytest.mark.parametrize(
    ("file", "plugin", "failing", "words"),
    [
        pytest.param(file, *row, id=row[0])
        for file, rows in {"agents": AGENTS, "deep_agents": DEEP_AGENTS, "updates": UPDATES}.items()
        for row in rows
    ],
)
def test_a_fault_in_an_agent_is_named(file, plugin, failing, words):
    assert words in check("agent", file, plugin, "--only", failing, exit_code=1)[failing]


@pytest.mark.parametrize(
    ("kind", "plugin"),
    [
        *[("buffer", f"faulty fault={which}") for which in ("none", "only_images", "only_continuous", "no_masks")],
        *[("solver", "values"), ("solver", "policies"), ("agent", "bandit"), ("agent", "predictor")],
        *[("estimator", "declares_nothing"), ("model", "memory"), ("logger", "notes"), ("launcher", "threads")],
        ("model", "history"),
    ],
)
def test_without_a_fault_it_passes(kind, plugin):
    assert not check(kind, f"{kind}s", plugin, exit_code=0, status="skipped")


@pytest.mark.parametrize(("plugin", "failing", "words"), NETWORKS, ids=[row[0] for row in NETWORKS])
def test_a_fault_in_a_network_is_named(plugin, failing, words):
    assert words in check("network", "networks", plugin, "--only", failing, exit_code=1)[failing]


def test_batch_norm_under_dqn_and_ppo_raises_no_alarm_on_rounding():
    passed = check("network", "networks", "plain", exit_code=0, status="passed")
    assert {"resume", "saved_policy", "first_ratio"} <= set(passed)
    assert (
        passed["fast_equals_eager"] == "it runs eagerly; no replay differed in this short run, "
        "so if every call does the same, add `replayable = True` to Plain"
    )


def test_a_plugin_without_the_promise_is_told_why_it_cannot_make_it():
    only = "--only", "fast_equals_eager"
    notes = check("network", "networks", "plain fault=counts", *only, exit_code=0, status="passed")
    assert "Plain could not promise" in notes["fast_equals_eager"]


def test_a_network_may_keep_its_last_input_and_no_check_repeats_that_it_runs_eagerly(caplog):
    only = "--only", "saved_policy"
    assert check("network", "networks", "plain fault=keeps_its_input", *only, exit_code=0, status="passed")
    assert not caplog.messages


def test_a_network_is_probed_in_a_space_that_it_takes():
    only = "--only", "outputs", "--only", "resume"
    assert len(check("network", "networks", "plain fault=only_images", *only, exit_code=0, status="passed")) == 2


@pytest.mark.parametrize(
    ("kind", "plugin", "first"),
    [("buffer", "faulty fault=only_goals", "samples"), ("network", "plain fault=only_sound", "outputs")],
)
def test_a_plugin_that_refuses_every_space_neither_fails_nor_passes(kind, plugin, first):
    assert "it refuses all" in check(kind, f"{kind}s", plugin, exit_code=0, status="skipped")[first]
