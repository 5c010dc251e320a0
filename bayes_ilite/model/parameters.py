"""A learner's uncertain numbers, each shared by the whole log or with a value for each subject or episode."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayes_ilite.compiled.data import data
from bayes_ilite.errors import InputError
from bayes_ilite.learner.catalogue import NUMBERS
from bayes_ilite.learner.values import most_on_offer
from bayes_ilite.logs.action_log import ActionLog

SHARED, BY_SUBJECT, BY_EPISODE = "shared", "subject", "episode"


class Parameter(NamedTuple):
    """`values` is (group, ..., 1 or arm), as arrays or in a graph.

    `level` says what the groups are. With `by`, each is cut into one for every level of that condition.
    """

    level: str
    values: Any
    by: str | None = None

    def at(self, log: ActionLog, episodes: np.ndarray) -> Any:
        """A row for each of these episodes, or one for all."""
        if self.level == SHARED and self.by is None:
            return self.values
        group = log.layout.episode_subject[episodes] if self.level == BY_SUBJECT else episodes * (self.level != SHARED)
        if self.by is not None:
            levels, of_episode = log.layout.condition(self.by)
            group = group * len(levels) + of_episode[episodes]
        return self.values[data(group, self.values)]


Parameters = Mapping[str, Parameter]


class Source(NamedTuple):
    """The model's variable that holds a parameter, and the (group, 1 or arm) shape that it stands for."""

    name: str
    level: str
    shape: tuple[int, ...]
    by: str | None = None

    def parameter(self, draws: np.ndarray) -> Parameter:
        """(group, draw, ...) values from the variable's draws, with any axes before its own."""
        return Parameter(self.level, np.asarray(draws, dtype=float).reshape(-1, *self.shape).swapaxes(0, 1), self.by)


def arrangement(
    name: str, shape: tuple[int, ...], dims: tuple[Any, ...], log: ActionLog
) -> tuple[str, tuple[int, ...]]:
    """The level of a user's variable for the field `name`, and the (group, 1 or arm) shape to give it."""
    arms, subjects = log.n_arms, log.layout.n_subjects
    if name not in NUMBERS:
        if shape != (arms, arms):
            raise InputError(f"{name} has shape {shape}, but there are {arms} arms")
        return SHARED, (1, arms, arms)
    groups = {SHARED: 1, BY_EPISODE: log.n_episodes} | ({BY_SUBJECT: subjects} if subjects < log.n_episodes else {})
    widths = (1, arms) if NUMBERS[name].per_arm else (1,)
    readings = {(1, 1): SHARED} if np.prod(shape) == 1 else {}
    for level, size in groups.items():
        for width in widths:
            forms = {(size, width): (level, "arm"), (size,) * (width == 1): (level,), (width,) * (size == 1): ("arm",)}
            if shape and shape in forms and _agree(dims, forms[shape], log):
                readings.setdefault((size, width), level)
    if len(readings) == 1:
        return next((level, form) for form, level in readings.items())
    if readings:
        raise InputError(
            f"{name} has {shape[0]} values, which could be one for each arm or one for each "
            f"{'subject' if subjects == arms else 'episode'}; say which with dims=, or give it the shape "
            f"(1, {arms}) or ({arms}, 1)"
        )
    by_arm = f"; for each of the {arms} arms; or (subject or episode, arm)" * NUMBERS[name].per_arm
    raise InputError(
        f"{name} has shape {shape}{f' and dims {dims}' * any(dims)}, but must be one number; one for each of the log's "
        f"{subjects:,} subjects or {log.n_episodes:,} episodes{by_arm}"
    )


def _agree(dims: tuple[Any, ...], meant: tuple[str, ...], log: ActionLog) -> bool:
    """Dimensions called arm, subject or episode must be taken as that. Other names say nothing."""
    same = {BY_SUBJECT: BY_EPISODE} if log.layout.n_subjects == log.n_episodes else {}
    named = ("arm", BY_SUBJECT, BY_EPISODE)
    pairs = zip(dims, meant, strict=False)
    return all(dim not in named or axis == SHARED or same.get(dim, dim) == axis for dim, axis in pairs)


def require_in_range(name: str, drawn: Parameter, setting: Any, origin: str) -> None:
    """A density that is cut off at an edge it was not told about would be another model than the one written."""
    if name not in NUMBERS:
        return
    scale, values = NUMBERS[name].scale, drawn.values
    # A wide prior on the free scale reaches the very edge in floating point.
    wrong = ~(scale.allows(values) | scale.allows(np.nextafter(values, 0.5)))
    if wrong.any():
        raise InputError(
            f"{name} must be {scale.wording}, but its {origin} has values such as {values[wrong][0]:.3g}; "
            "give it a distribution or a transformation that keeps it there"
        )
    for adjustment in setting.learner.parts.adjustments:
        if [field.name for field in adjustment.fields] == [name]:
            adjustment.require_room({name: values}, most_on_offer(setting.log.n_arms, setting.log.offered))
