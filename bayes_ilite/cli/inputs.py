"""From parsed flags to the library's objects."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import bayes_ilite as bi
from bayes_ilite.cli.messages import complain
from bayes_ilite.cli.parser import LEARNER_FLAGS, READER_FLAGS
from bayes_ilite.learner.learner import learner_from_fields
from bayes_ilite.learner.serialise import read_toml
from bayes_ilite.logs.labels import as_typed


def given(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names if getattr(arguments, name) is not None}


def learner_from(arguments: Namespace, policy: str | None = None) -> bi.Learner:
    flags = given(arguments, LEARNER_FLAGS)
    fields = (read_toml(arguments.model) if arguments.model else {}) | flags
    if policy is None and "policy" not in fields:
        raise bi.InputError(
            "state the learner's policy with --policy (thompson, phi, psi, ...) or in --model. "
            "A wrong one gives wrong answers, so if you are not sure, fit with --policy unknown"
        )
    source = arguments.model and arguments.model + " with the flags given" * bool(flags)
    return learner_from_fields({"policy": policy} | fields, source)


def log_from(arguments: Namespace, path: Path | None = None) -> bi.ActionLog:
    options = given(arguments, [*READER_FLAGS, "missing", "cumulative", "dayfirst"])
    if "arms" in options:
        options["arms"] = as_typed(options["arms"])
    options |= {"columns": dict(arguments.column or ()), "offered": offers_from(arguments)}
    log = bi.read_log(path or arguments.log, **options)
    print(f"Read {path or arguments.log} as an {log!r}")
    for doubt in log.doubts:
        complain(f"{path or arguments.log}: {doubt}", "warning")
    return log


def offers_from(arguments: Namespace) -> Any:
    words = [entry for entry in arguments.offered or () if isinstance(entry, str)]
    if words and len(words) < len(arguments.offered):
        raise bi.InputError(f"--offered {words[0]} covers every arm, so it cannot go with an arm's own span")
    spans: dict[str, list[Any]] = {}
    for arm, span in () if words else arguments.offered or ():
        spans.setdefault(arm, []).append(span)
    return words[0] if words else spans or None


def design_from(arguments: Namespace) -> dict[str, Any]:
    if arguments.arms is None and arguments.means is None:
        raise bi.InputError("give the true means with --means, or the number of arms with --arms")
    if arguments.rounds is None and not isinstance(arguments.batch_size, list):
        raise bi.InputError("give the length with --rounds, or each batch's size with --batch-size")
    arms = as_typed(arguments.arms) if arguments.arms else [len(arguments.means)]
    return {"arms": arms if len(arms) > 1 else arms[0], **given(arguments, ["means", "rounds", "batch_size"])}
