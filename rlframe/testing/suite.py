"""Finds the checks of a plugin, and runs them."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.metadata import EntryPoint
from time import perf_counter
from typing import Any, Literal

from rlframe.errors import InputError, place
from rlframe.run.processes import reusing_workers
from rlframe.testing import (
    agents,
    buffers,
    compiled_envs,
    estimators,
    launchers,
    loggers,
    memories,
    models,
    networks,
    parts,
    solvers,
    specs,
    vectors,
)
from rlframe.testing.trial import quickened
from rlframe.testing.verdict import Case, CheckFailed, NotApplicable
from rlframe.wiring import registry
from rlframe.wiring.component import Component, build

_CASES: dict[str, Callable[[Any], Iterable[Case]]] = {
    "agent": agents.cases,
    "buffer": buffers.cases,
    "compiled_env": compiled_envs.cases,
    "estimator": estimators.cases,
    "launcher": launchers.cases,
    "logger": loggers.cases,
    "memory": memories.cases,
    "model": models.cases,
    "network": networks.cases,
    "solver": solvers.cases,
    "vector": vectors.cases,
    **dict.fromkeys(parts.HOSTS, parts.cases),
}
_UNLOADABLE = "a dependency is not installed, the module has an error, or the entry point names the wrong object"


@dataclass(frozen=True)
class Check:
    """One check of one plugin. Calling it raises ``CheckFailed``, or returns."""

    kind: str
    plugin: str
    name: str
    run: Callable[[], str | None]
    after: tuple[str, ...] = ()
    """The checks whose failure would make this one's diagnosis mislead."""

    def __call__(self) -> None:
        self.judge()

    def judge(self) -> tuple[Literal["passed", "skipped"], str]:
        """The same, with a note for the author. A plugin that refuses all that the check can offer is skipped."""
        log = logging.getLogger("rlframe")
        log.addFilter(quiet := lambda record: "runs eagerly" not in str(record.msg))  # fast_equals_eager says it once.
        try:
            return "passed", self.run() or ""
        except NotApplicable as reason:
            return "skipped", str(reason)
        except CheckFailed:
            raise
        except Exception as error:
            raise _crash(error) from error
        finally:
            log.removeFilter(quiet)

    def __str__(self) -> str:
        return f"{self.kind}-{self.plugin}-{self.name}"


@dataclass(frozen=True)
class CheckResult:
    check: Check
    status: Literal["passed", "failed", "skipped"]
    message: str
    seconds: float


def checks(
    kind: str | None = None,
    name: str | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    distribution: str | None = None,
    seed: int = 0,
) -> list[Check]:
    """The checks of one plugin, of all of a kind, or of all there are; ``distribution`` keeps one package's.

    ``options`` are set on the plugin, as in a config. A plugin that cannot be imported has one check, which fails.
    """
    kinds = registry.kinds() if kind is None else (registry.kind_named(kind),)
    if (name is not None and kind is None) or (options and name is None):
        raise InputError("a name needs its kind, and options need a name, as in: agent ppo clip=0.1")
    if seed < 0:
        raise InputError(("seed", "cannot be negative"))
    found = [entry for one in kinds for entry in registry.entries(one, distribution)]
    if distribution is not None and not found:
        hint = "put @rlframe.register on the class" if distribution == registry.LOCAL else "is it installed?"
        raise InputError(f"there is no {kind or 'plugin'} from {distribution!r}; {hint}")
    if name is not None:
        found = [registry.find(kinds[0], f"{distribution}:{name}" if distribution else name)]
    listed = [check for entry in found for check in _checks_of(entry, dict(options or {}), seed)]
    if kind is None and distribution is None:
        points = registry.entry_points().select(group="rlframe")
        listed += [Check("hook", point.name, "loads", partial(_load_hooks, point)) for point in points]
    return listed


def outcomes(listed: Iterable[Check]) -> Generator[CheckResult, None, None]:
    """Run checks in turn. One that builds on a failed check is skipped, so that a fault is reported once."""
    with reusing_workers():
        yield from _outcomes(listed)


def _outcomes(listed: Iterable[Check]) -> Iterator[CheckResult]:
    unmet: set[tuple[str, str, str]] = set()
    for check in listed:
        began = perf_counter()
        status: Literal["passed", "failed", "skipped"]
        if needed := [name for name in check.after if (check.kind, check.plugin, name) in unmet]:
            status, message = "skipped", f"needs {', '.join(needed)}"
        else:
            try:
                status, message = check.judge()
            except CheckFailed as failure:
                status, message = "failed", str(failure)
        if status != "passed":
            unmet.add((check.kind, check.plugin, check.name))
        yield CheckResult(check, status, message, perf_counter() - began)


def _checks_of(entry: registry.Entry, options: dict[str, Any], seed: int) -> list[Check]:
    name = registry.shortest_name(entry)
    loads = Check(entry.kind, name, "loads", partial(_loads, entry.kind, name, options))
    try:
        spec = _load(entry.kind, name, options)
    except CheckFailed:
        return [loads]
    if entry.kind == "agent":
        spec = quickened(spec, options)
    cases = [*specs.CASES, *_CASES.get(entry.kind, lambda _: ())(spec)]
    return [loads, *(Check(entry.kind, name, case.name, partial(case.run, spec, seed), case.after) for case in cases)]


def _loads(kind: str, name: str, options: dict[str, Any]) -> None:
    _load(kind, name, options)


def _load(kind: str, name: str, options: dict[str, Any]) -> Any:
    try:
        component: type[Component] = registry.load(kind, name)
    except InputError as error:
        raise CheckFailed(f"{error}{place(error.__cause__) if error.__cause__ else ''}", _UNLOADABLE) from error
    try:
        return build(kind, {**getattr(component, "quick", {}), **options, "name": name})
    except InputError as error:
        if options:
            raise
        raise CheckFailed(
            f"it cannot be made with its defaults: {error}",
            "a default or `quick` is invalid, or a required option has to be given (KEY=VALUE)",
        ) from error


def _load_hooks(point: EntryPoint) -> None:
    try:
        registry.checked_hooks(point.load())
    except Exception as error:
        raise CheckFailed(f"{point.value} cannot be used: {error!r}{place(error)}", _UNLOADABLE) from error


def _crash(error: BaseException) -> CheckFailed:
    seen = f"{type(error).__name__}: {error}"
    while error.__cause__:
        error = error.__cause__
    return CheckFailed(seen + place(error), "an exception or a refusal where the interface promises a result")
