"""The commands and their flags. Nothing heavy is imported here, so `--help` is immediate."""

import argparse
import re
from typing import Any, NoReturn

from bayes_ilite.cli import values
from bayes_ilite.errors import InputError
from bayes_ilite.learner.catalogue import FIELDS, POLICY_NAMES
from bayes_ilite.version import __version__

_FORMS = {"text": str, "whole": int, "setting": values.setting, "matrix": values.matrix}
LEARNER_FLAGS: dict[str, tuple[Any, str]] = {
    "policy": (str, f"{', '.join(sorted(POLICY_NAMES))}, or a link: phi, psi, logistic, laplace, t3, ... (no default)"),
    **{name: (_FORMS[field.form], field.help) for name, field in FIELDS.items()},
}
_VALUES = (
    "An unknown is unknown:MEDIAN:FACTOR, or unknown:MEAN:sd=SD if it may be negative; add :by=COLUMN for a value in "
    "each condition. A value per arm is 0,1 or A=0,B=1, and may have unknowns in it. A matrix goes by rows: "
    "'1,0.5;0.5,1'."
)
READER_FLAGS: dict[str, tuple[Any, str]] = {
    "arms": (values.labels, "all the arms in order, played or not: A,B,C"),
    "batch_size": (values.sizes, "rounds between updates, if no column says"),
    "layout": (str, "long, or wide for a column of counts an arm"),
    "decimal": (str, "the decimal mark, . or ,"),
    "order": (str, "file, to take the rows in the order that they stand"),
    "users": (int, "each batch's traffic, for weights or percentages with no column for it"),
    "update_every": (str, "the time between updates, such as 1h, for a log with timestamps"),
    "absent": (str, "missed, if no pull was made in the rounds whose numbers the file lacks"),
    "encoding": (str, "if not UTF-8, UTF-16 or Windows-1252"),
    "sheet": (str, "the workbook's sheet"),
}
SAMPLER_FLAGS: dict[str, tuple[Any, str]] = {
    "evidence": (str, "actions or probabilities (default: actions, or a table's weights)"),
    "probability_draws": (int, "draws behind each logged probability; 0 if exact or rounded"),
    "reference": (str, "the arm that gaps are measured from (default: the most pulled)"),
    "draws": (int, "kept draws a chain (default 1000)"),
    "tune": (int, "warm-up draws a chain (default 200)"),
    "chains": (int, "default 2"),
    "target_accept": (values.number, "NUTS's target acceptance rate"),
    "resolution": (values.number, "0 for a latent value at every pull count; some approximations remain"),
}
_ESTIMATOR = "logged, batch, window:N, centred:N or draws:M"
_DEMONSTRATORS = ("maillard", "boltzmann-gumbel", "ucb", "elimination")


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)
        # So that `--means -1,0` is a value and not a flag.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def _add_group(
    parser: argparse.ArgumentParser, title: str, flags: dict[str, tuple[Any, str]], text: str | None = None
) -> Any:
    group = parser.add_argument_group(title, text)
    for name, (kind, meaning) in flags.items():
        group.add_argument(f"--{name.replace('_', '-')}", type=kind, help=meaning, metavar="X")
    return group


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="bayes-ilite", description="What a bandit learner believed, inferred from its choices alone.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str, *parts: str, out: str | None = None) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=text, description=text)
        if "log" in parts:
            sub.add_argument("log", help="the file of choices" + ", or a folder of them" * (name == "fit"))
            group = _add_group(sub, "reading the log", READER_FLAGS)
            group.add_argument(
                "--column",
                type=values.column,
                action="append",
                metavar="PART=NAME",
                help="such as arm=key or batch=year+week; PART= ignores it",
            )
            group.add_argument("--missing", action="append", metavar="X", help="a label that marks a missed round")
            group.add_argument(
                "--cumulative", action=argparse.BooleanOptionalAction, help="whether the counts are running totals"
            )
            group.add_argument(
                "--dayfirst", action=argparse.BooleanOptionalAction, help="whether 01/02/2024 is in February"
            )
        if "log" in parts or name == "simulate":
            (group if "log" in parts else sub).add_argument(
                "--offered",
                type=values.offer,
                action="append",
                metavar="ARM=FIRST..LAST",
                help="when an arm was on offer, in dates, batches or rounds; leave an end out if it is open"
                + "; or filled, for wherever its count is not blank" * ("log" in parts),
            )
        if name != "report":
            where = "the folder to write to" + (f" (default: {out})" if out else "")
            sub.add_argument("--out", required=out is None, default=out, metavar="DIR", help=where)
            sub.add_argument("--seed", type=int, metavar="N", help="for a reproducible result")
        sub.add_argument("--overwrite", "--force", action="store_true", help="replace earlier results")
        if "learner" in parts:
            _add_group(sub, "the learner", LEARNER_FLAGS, _VALUES).add_argument(
                "--model", metavar="FILE", help="a TOML file of these; flags override it"
            )
        if "sampler" in parts:
            _add_group(sub, "the fit", SAMPLER_FLAGS).add_argument(
                "--use-rewards", action="store_true", help="take the log's rewards as known; empty ones stay hidden"
            )
            sub.add_argument(
                "--prob",
                type=values.number,
                default=0.9,
                metavar="P",
                help="the intervals' probability (default 0.9)",
            )
        if "workers" in parts:
            sub.add_argument("--workers", type=int, metavar="N", help="processes (default: one a core)")
        if "closed form" in parts:
            sub.add_argument("--link", metavar="NAME", help="the link to invert, if the policy is not one")
            sub.add_argument("--estimator", metavar="NAME", help=_ESTIMATOR)
            sub.add_argument(
                "--threshold",
                type=values.number,
                default=0.2,
                metavar="P",
                help="for relevant rounds (default 0.2)",
            )
        if "design" in parts:
            sub.add_argument(
                "--means",
                type=values.numbers,
                metavar="X",
                help="the true means: 0,1/3,2/3,1 (default: drawn from the prior)",
            )
            sub.add_argument("--arms", type=values.labels, metavar="X", help="the number of arms, or their labels")
            sub.add_argument("--rounds", type=int, metavar="N", help="the length of an episode")
            sub.add_argument(
                "--batch-size", type=values.sizes, default=1, metavar="N", help="one size, or each batch's"
            )
        return sub

    fit = command(
        "fit",
        "Infer the gaps: writes gaps.csv, fit.nc and report.html.",
        "log",
        "learner",
        "sampler",
        "workers",
    )
    fit.add_argument("--by", choices=("round", "batch"), help="batch gives gaps.csv a row for each batch and arm")
    fit.add_argument("--regressors", action="store_true", help="write regressors.csv too: a row for each of the log's")
    fit.add_argument("--no-report", action="store_true", help="skip report.html and its predictive checks")
    ilite = command("ilite", "Invert in closed form: writes ilite.csv.", "log", "learner", "closed form")
    ilite.add_argument("--reference", metavar="ARM", help=SAMPLER_FLAGS["reference"][1])
    simulate = command("simulate", "Play a bandit: writes log.csv and truth.csv.", "learner", "design")
    simulate.add_argument("--demonstrator", choices=_DEMONSTRATORS, help="play this in place of a learner")
    simulate.add_argument("--episodes", type=int, default=1, metavar="N", help="default 1")
    simulate.add_argument("--counts", action="store_true", help="keep only each batch's counts")
    simulate.add_argument("--with-probabilities", action="store_true", help="put the action probabilities in the log")
    simulate.add_argument("--with-rewards", action="store_true", help="put the rewards in the log")
    command("demo", "Simulate the paper's four arms, invert them both ways, and draw the result.", out="demo")
    report = command("report", "Remake report.html from a saved fit.")
    report.add_argument("fit", help="a fit.nc")
    report.add_argument("--out", metavar="PATH", help="an .html file or a folder (default: beside the fit)")
    compare = command(
        "compare",
        "The posterior beside the closed form.",
        "log",
        "learner",
        "sampler",
        "closed form",
        "workers",
    )
    compare.add_argument(
        "--checkpoints", type=int, default=10, metavar="N", help="refits that see only the past (default 10)"
    )
    compare.add_argument(
        "--score", action="store_true", help="score both against the beliefs that the reward column implies"
    )
    sensitivity = command(
        "sensitivity", "Refit under other priors and policies.", "log", "learner", "sampler", "workers"
    )
    sensitivity.add_argument(
        "--factors", type=values.numbers, metavar="X", help="of the prior variance (default 0.25,0.5,2,4)"
    )
    sensitivity.add_argument("--one-at-a-time", action="store_true", help="scale one arm's prior variance at a time")
    sensitivity.add_argument("--policies", type=values.labels, metavar="X", help="default phi,psi,thompson")
    sensitivity.add_argument("--estimator", metavar="NAME", help=_ESTIMATOR)
    calibrate = command(
        "calibrate",
        "Test the intervals on simulated logs of your size.",
        "learner",
        "design",
        "sampler",
        "workers",
    )
    calibrate.add_argument("--runs", type=int, default=200, metavar="N", help="default 200")
    reproduce = command("reproduce", "Redraw the paper's figures, with their numbers.", "workers", out="figures")
    names = (
        "a figure's number, 1 to 22, or a family: batches, demonstrators, amplification, draws, windows, mismatch or "
        "prior (default: all of these); or posterior, our own figure, which is slow"
    )
    reproduce.add_argument("name", nargs="?", help=names)
    reproduce.add_argument("--quick", action="store_true", help="a few short trajectories")
    reproduce.add_argument(
        "--gumbel-constant", type=values.number, metavar="X", help="Boltzmann-Gumbel's constant (default 1)"
    )
    return parser
