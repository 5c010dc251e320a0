"""What a column's name says about it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any


def _table(**lines: str) -> dict[str, str]:
    return {name: meaning for meaning, line in lines.items() for name in line.split()}


# Names that always make a column play a part.
_USUAL = _table(
    arm="arm action choice variant treatment variation chosen_arm",
    round="round trial step trial_number",
    batch="batch date wave day week",
    count="count counts n users visitors pulls impressions",
    episode="episode block game",
    subject="subject participant subject_id participant_id",
    forced="forced is_forced",
    reward="reward rewards",
)
# Names from hBayesDM, HSSM, PsychoPy, BIDS and A/B platforms, without their separators. Other files use the same
# words for other things, so the column's cells must bear them out.
_KIN = {name.replace("_", ""): role for name, role in _USUAL.items()} | _table(
    arm="response resp keypress chosen chosenoption deck armid armname variantid variantname variantkey variationid "
    "variationname variationkey treatmentname group groupname testgroup experimentgroup bucket",
    round="trialid trialindex trialidx trialnum trialnr trialno trial# trialn roundnumber thisn trialsthisn",
    time="timestamp datetime eventtime eventtimestamp createdat receivedat exposuretime ts time onset",
    batch="batchid batchnumber period",
    count="exposures exposed assignments sessions visits views pageviews participants samples samplesize units traffic "
    "recipients sends sent nusers numusers usercount totalusers uniqueusers totalvisitors uniquevisitors",
    episode="blockid blocknumber blocknum blocknr blockno gameid gamenumber episodeid blocksthisn",
    subject="subjid subj subjidx sub subid subjectnr subjectnum subjectnumber participantnumber prolificpid workerid",
    reward="outcome feedback payoff conversions",
)
ROLES = ("arm", "round", "time", "batch", "count", "episode", "subject", "forced", "reward", "weight", "offered")
# From the longest to the shortest.
UNITS = ("year", "quarter", "month", "week", "date", "day", "hour", "minute", "time")
_UNITS = {unit: unit for unit in UNITS} | _table(
    year="yr isoyear",
    week="wk isoweek weeknumber weeknum weekofyear calendarweek",
    date="ds dt eventdate exposuredate reportdate",
    day="weekday dow dayofweek dayofmonth dayname dayindex daynumber",
    hour="hr hourofday",
)
_SITTINGS = {"visit", "session", "ses", "run"}
_COUNT_WORDS = {name for name, role in _KIN.items() if role == "count"}
_RESULT_WORDS = {"conversions", "conv", "converted", "clicks", "purchases", "orders", "signups", "successes", "opens"}
_RESULT_WORDS |= {"revenue", "reward", "rewards", "rate", "ctr", "cvr", "lift"}
_SHARE_WORDS = {"share", "percent", "percentage", "pct", "weight"}


def tidy(header: Any) -> str:
    return re.sub(r"[\s_-]+", "_", str(header).strip().casefold())


def _squashed(header: Any) -> str:
    """Without separators or a remark in brackets, as in `Date (UTC)`."""
    return re.sub(r"[_.]|\(.*\)$", "", tidy(header))


def words(header: Any) -> list[str]:
    return re.findall(r"[^\W_]+", str(header).casefold())


def is_unnamed(header: Any) -> bool:
    return tidy(header) == "" or tidy(header).startswith("unnamed:")


def usual_role(header: Any) -> str | None:
    return _USUAL.get(tidy(header))


def likely_role(header: Any) -> str | None:
    """PsychoPy names a key press after the component that took it."""
    return "arm" if tidy(header).endswith(".keys") else _KIN.get(_squashed(header))


def time_unit(header: Any) -> str | None:
    return _UNITS.get(_squashed(header), "time" if likely_role(header) == "time" else None)


def names_a_sitting(header: Any) -> bool:
    return re.sub(r"(id|number|num|nr|no)$", "", _squashed(header)) in _SITTINGS


def names_a_weight(header: Any) -> bool:
    return measure(header)[0] == "share" or _squashed(header) in ("allocation", "split", "p", "probability")


def arm_offered(header: Any) -> str | None:
    """`C` for `offered_C`."""
    found = re.fullmatch(r"offered[\s_-]+(.+)", str(header).strip(), re.I | re.S)
    return found and found[1]


def names_a_total(label: Any) -> bool:
    return bool({"total", "totals", "subtotal", "sum", "all", "overall", "combined"} & set(words(label)))


def is_only_total(label: Any) -> bool:
    return "".join(words(label)) in {"total", "totals", "subtotal", "sum", "grandtotal"}


def measure(header: Any) -> tuple[str | None, str]:
    """What a column measures, and of which arm: "count" and `A` for `A visitors`. Else None and the header."""
    text = re.sub(r"(?<!\d)(?<!\d )%", " percent", str(header))
    for kind, names in (("result", _RESULT_WORDS), ("share", _SHARE_WORDS), ("count", _COUNT_WORDS)):
        if found := names & set(words(text)):
            stem = re.sub(rf"(?<![^\W_])({'|'.join(found)})(?![^\W_])", "", text, flags=re.I)
            return kind, stem.strip(" _-.:()[]/")
    return None, str(header)


def header_score(cells: Sequence[Any], mapping: Mapping[str, Any]) -> int:
    """How many different parts a row's cells name. Title rows and data name fewer than the header."""
    mapped = {tidy(name): role for role, given in mapping.items() for name in several(given)}
    sure = {mapped.get(tidy(cell)) or usual_role(cell) for cell in cells} - {None}
    return len(sure) + len(sure | {likely_role(cell) or time_unit(cell) for cell in cells} - {None})


def several(given: Any) -> list[Any]:
    """The columns that an entry of `columns=` names: none, one, a list, or `year+week`."""
    if isinstance(given, str) and "+" in given:
        return [given, *given.split("+")]
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
