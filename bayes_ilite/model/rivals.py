"""Several learners on the same free choices of one log, so that their evidence can be compared."""

from collections.abc import Sequence
from dataclasses import replace

from bayes_ilite.learner.candidates import candidates_of
from bayes_ilite.learner.learner import Learner
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.model.ruling_out import RuledOutError, without_opening


def rivals_on(log: ActionLog, learner: Learner, others: Sequence[Learner] = ()) -> tuple[ActionLog, list[Learner]]:
    """The log, with a round that is no free choice for one of them marked as forced; `others` and the candidates."""
    try:
        opened = without_opening(log, learner.warming)
    except RuledOutError:
        opened = None
    members = [*others, *candidates_of(learner, log, first_pass=opened is not None)]
    if opened is not None and not all(member.parts.beliefs.has_prior for member in members):
        log = opened
    if any(member.warming != learner.warming for member in members):
        log = replace(log, forced=log.forced | (log.layout.free_rows() & ~log.layout.free_rows(learner.warming)))
    return log, members
