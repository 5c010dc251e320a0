"""Figures 2 and 14 to 20: demonstrators that are not the v-LITE learner they are taken for."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayes_ilite.closed_form import measures
from bayes_ilite.closed_form.ilite import ilite
from bayes_ilite.learner.learner import Learner
from bayes_ilite.logs.steps import spread_out
from bayes_ilite.simulation.demonstrators import BoltzmannGumbel, Maillard
from bayes_ilite.simulation.run import Run
from bayes_ilite.studies.paper.curves import Curves, running
from bayes_ilite.studies.paper.plan import LINKS, Plan

HIGH_THRESHOLD = 0.4


def demonstrators(arms: int, plan: Plan) -> pd.DataFrame:
    """The paper keeps the trajectories whose greatest ε has 2ε < γ. The plain measures keep them all."""
    steps = spread_out(plan.short, 120)
    curves, tallies = ({link: Curves(x) for link in LINKS} for x in (steps + 1, [plan.short]))
    for series, run, mismatches in _beside_the_links(arms, plan):
        others = np.cumsum(run.log.actions != run.log.layout.references(None)[0])[steps] / (steps + 1)
        for link, apart in mismatches.items():
            result = ilite(run.log_with(probabilities=True), Learner(link), threshold=HIGH_THRESHOLD)
            found = running(measures.errors(result, run), steps) | {"share of other arms": others}
            valid = 2 * apart.epsilon < HIGH_THRESHOLD
            kept = {f"{name} where 2ε < γ": curve if valid else np.nan for name, curve in found.items()}
            curves[link].add(series, found | kept)
            tallies[link].add(series, {"2ε < γ": valid})
    return pd.concat([part[link].table(link, arms) for link in LINKS for part in (curves, tallies)])


def mismatch(arms: int, plan: Plan) -> pd.DataFrame:
    steps = spread_out(plan.short - arms, 120)
    curves = Curves(steps + arms + 1)
    for series, _, mismatches in _beside_the_links(arms, plan):
        found = {link: apart.by_step.iloc[steps] for link, apart in mismatches.items()}
        # Both links act on the same posterior means, so either gives ε̃.
        gaps = next(iter(found.values()))["gap_epsilon"]
        curves.add(series, {"ε̃_t": gaps} | {f"ε_t against {link}": table["epsilon"] for link, table in found.items()})
    return curves.table("both", arms)


def _beside_the_links(arms: int, plan: Plan) -> Iterator[tuple[str, Run, dict[str, measures.Mismatch]]]:
    """Each demonstrator's runs, and how far they are from each link but its own.

    The first K rounds are left out. Maillard and Boltzmann-Gumbel spend them on one pull of each arm, with certainty,
    so that no run of theirs would be valid.
    """
    constant = plan.gumbel_constant
    players = {
        "Thompson": Learner("thompson"),
        "Maillard": Maillard(),
        "Boltzmann-Gumbel" + f", constant {constant:g}" * (constant != 1): BoltzmannGumbel(constant=constant),
        **{f"{symbol}-LITE": Learner(link) for link, symbol in LINKS.items()},
    }
    for series, player in players.items():
        references = {link: Learner(link) for link, symbol in LINKS.items() if series != f"{symbol}-LITE"}
        for run in plan.runs(player, arms, plan.short):
            yield series, run, {link: measures.mismatch(run, v, start=arms + 1) for link, v in references.items()}
