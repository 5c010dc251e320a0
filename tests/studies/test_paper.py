"""Every panel of the paper's figures, and of our own, against its definition worked out round by round."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np
import oracles
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats

import bayes_ilite as bi
from bayes_ilite.reporting.paper_plots import plot_picture
from bayes_ilite.studies.paper import posterior, thresholds
from bayes_ilite.studies.paper.figures import FIGURES, picture
from bayes_ilite.studies.paper.plan import QUICK

MEANS = {2: [0.5, 1], 4: [0, 1 / 3, 2 / 3, 1], 8: [1 - 0.1 * a for a in range(8)]}
GAMMAS = np.arange(1, 11) / 20
SEED = 3


def reproduce(name, **options):
    return bi.reproduce(name, quick=True, seed=SEED, executor=1, progress=False, **options)


def runs_of(player, arms, rounds, runs=QUICK.trajectories, batch_size=None):
    if batch_size is None:
        return bi.simulate_runs(player, MEANS[arms], rounds, runs, seed=SEED)
    return bi.simulate_runs(
        player, MEANS[arms], rounds, runs, batch_size=batch_size, counts=True, seed=SEED + batch_size
    )


def inverse(link, q):
    if link == "phi":
        return stats.norm.ppf(q)
    with np.errstate(divide="ignore"):
        u = np.sqrt(np.abs(2 * np.log(q)))
        return 1 / u - u


def slope(link, q):
    return (inverse(link, q + 1e-8) - inverse(link, q - 1e-8)) / 2e-8


def lipschitz(link, beta):
    return max(slope(link, beta), slope(link, 1 - beta))


class Trajectory:
    """A run's (step, arm) pulls, and what follows from them."""

    def __init__(self, run):
        self.run, self.q, log = run, run.probabilities, run.log
        self.pulls = np.eye(log.n_arms)[log.actions] if log.counts is None else log.counts.reshape(self.q.shape)
        self.before, self.best = self.pulls.cumsum(axis=0) - self.pulls, self.pulls.sum(axis=0).argmax()
        self.gaps = run.beliefs[:, [self.best]] - run.beliefs

    def inverted(self, link, q, prior_variance=1.0):
        scaled = inverse(link, q) / np.sqrt(1 / prior_variance + self.before)
        with np.errstate(invalid="ignore"):
            return scaled[:, [self.best]] - scaled

    def relevant(self, q, gamma):
        pairs = zip(*np.nonzero(self.pulls), strict=True)
        return {(t, a) for t, a in pairs if a != self.best and min(q[t, a], q[t, self.best]) >= gamma - 1e-12}

    def scores(self, estimate, pairs, steps=None):
        """Equations 6 to 8, over the first `steps`."""
        pairs = [(t, a) for t, a in pairs if steps is None or t < steps]
        count, rounds = sum(self.pulls[pair] for pair in pairs), self.pulls[:steps].sum()
        total = sum(self.pulls[pair] * abs(estimate[pair] - self.gaps[pair]) for pair in pairs)
        return {"L": total / count if count else math.nan, "E": total / rounds, "C": count / rounds}

    def window(self, n):
        q = np.full(self.q.shape, np.nan)
        for t in range(n, len(q)):
            q[t] = self.pulls[t - n : t].sum(axis=0) / n
        return q

    def frequencies(self):
        return self.pulls / self.pulls.sum(axis=1, keepdims=True)

    def draws(self, rng):
        luck = rng.random((len(self.q), 500))
        drawn = [np.searchsorted(q.cumsum()[:-1], row) for q, row in zip(self.q, luck, strict=True)]
        arms = self.q.shape[1]
        return {
            f"m = {m}": np.array([np.bincount(row[:m], minlength=arms) / m for row in drawn]) for m in (100, 200, 500)
        }

    def discrepancies(self, link):
        """ε_t and ε̃_t against a v-LITE learner that saw the same rewards."""
        won = self.pulls * self.run.rewards[:, None]
        mean = (won.cumsum(axis=0) - won) / (1 + self.before)
        q = oracles.lite_probabilities(oracles.CDFS[link], mean, 1 / np.sqrt(1 + self.before))
        apart = np.abs(mean[:, [self.best]] - mean - self.gaps)
        return np.abs(self.q - q).max(axis=1), apart[self.pulls > 0]


class Expected(defaultdict):
    """Each trajectory's value, by measure, series and x."""

    def __init__(self):
        super().__init__(list)

    def add(self, series, x, values, suffix=""):
        for measure, value in values.items():
            self[measure + suffix, series, round(x, 6)] += [] if math.isnan(value) else [float(value)]

    def check(self, table, least=0):
        """Every row of the table: one that nothing was added for must be empty."""
        shown = set()
        for row in table.itertuples():
            values, where = np.array(self[row.measure, row.series, round(row.x, 6)]), (row.measure, row.series, row.x)
            assert row.trajectories == len(values), where
            mean = values.mean() if len(values) >= max(least, 1) else math.nan
            assert row.mean == pytest.approx(mean, rel=1e-4, abs=1e-9, nan_ok=True), where
            if len(values) >= max(least, 2):
                shown.add(row.measure)
                half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
                assert (row.lower, row.upper) == pytest.approx((mean - half, mean + half), rel=1e-3, abs=1e-8), where
                assert getattr(row, "median", np.median(values)) == pytest.approx(np.median(values), rel=1e-4), where
            elif len(values) == 1 and row.measure != "constant c(γ)":
                assert math.isnan(row.lower), where
        assert shown == set(table["measure"]) - {"constant c(γ)"}


def over_thresholds(link, estimates, least=0):
    expected = Expected()
    for gamma in GAMMAS:
        expected.add("exact probabilities", gamma, {"constant c(γ)": lipschitz(link, gamma)})
        for series, pairs in estimates.items():
            etas = [np.abs(q - one.q).max() for one, q in pairs]
            valid = [round(2 * eta - gamma, 9) < 0 for eta in etas]
            for (one, q), eta, holds in zip(pairs, etas, valid, strict=True):
                expected.add(series, gamma, {"η": eta, "2η < γ": holds})
                if holds and sum(valid) >= least:
                    enlarged, c = one.relevant(q, gamma - eta), lipschitz(link, gamma - 2 * eta)
                    beyond = one.scores(one.gaps, enlarged - one.relevant(one.q, gamma))["C"]
                    found = {"constant c(γ−2η)": c, "c(γ−2η)·η": c * eta, "C beyond the oracle set": beyond}
                    expected.add(series, gamma, found | one.scores(one.inverted(link, q), enlarged))
    return expected


@pytest.mark.parametrize(("figure", "link", "arms"), [(1, "psi", [4]), (6, "phi", [2, 4, 8]), (7, "psi", [2, 4, 8])])
def test_batch_frequencies(figure, link, arms):
    table = reproduce(figure)
    assert (set(table["link"]), table["arms"].unique().tolist()) == ({link}, arms)
    assert table.query("measure == 'E'")["trajectories"].between(1, QUICK.trajectories - 1).any()
    for k, rows in table.groupby("arms"):
        played = {n: map(Trajectory, runs_of(bi.Learner(link), k, QUICK.long, batch_size=n)) for n in (500, 1000, 2000)}
        estimates = {f"n = {n}": [(one, one.frequencies()) for one in some] for n, some in played.items()}
        over_thresholds(link, estimates).check(rows)


@pytest.mark.parametrize("link", ["phi", "psi"])
def test_auxiliary_draws_and_the_tenth_of_the_runs_that_a_point_needs(link):
    table = thresholds.draws(4, link, replace(QUICK, trajectories=40, short=100, seed=SEED))
    rng, estimates = np.random.default_rng([SEED, 1]), defaultdict(list)
    for one in map(Trajectory, runs_of(bi.Learner(link), 4, 100, runs=40)):
        for series, q in one.draws(rng).items():
            estimates[series].append((one, q))
    assert table.query("measure == '2η < γ'")["mean"].between(0, 0.1, inclusive="neither").any()
    expected = over_thresholds(link, estimates, least=4)
    expected.check(table)
    # Of 40 values, the 14th and the 27th enclose the median with probability 0.96.
    last = table.query("measure == 'c(γ−2η)·η' and series == 'm = 500'").iloc[-1]
    ordered = sorted(expected["c(γ−2η)·η", "m = 500", 0.5])
    assert (last["median_lower"], last["median_upper"]) == pytest.approx((ordered[13], ordered[26]), rel=1e-4)


def test_windows():
    for (link, arms), rows in reproduce("windows").query("arms == 8").groupby(["link", "arms"]):
        expected, rounds = Expected(), rows["x"].unique()
        assert rounds.min() >= 101
        for one in map(Trajectory, runs_of(bi.Learner(link), arms, QUICK.long)):
            for n in (20, 50, 100):
                q, series = one.window(n), f"n = {n}"
                eta, estimate = np.abs(q - one.q).max(axis=1), one.inverted(link, q)
                late = {(t, a) for t, a in one.relevant(one.q, 0.2) if t >= 100}
                by_estimate = {(t, a) for t, a in one.relevant(q, 0.2) if t >= 100 and 2 * eta[t] < 0.2}
                by_oracle = {(t, a) for t, a in late if 2 * eta[t] < 0.2}
                with_estimate = {pair for pair in late if np.isfinite(estimate[pair])}
                for t in rounds:
                    held = {"2η_t < γ": 2 * eta[t - 1] < 0.2, "2η < γ so far": 2 * eta[100:t].max() < 0.2}
                    expected.add(series, t, {"η_t": eta[t - 1], **held, **one.scores(estimate, with_estimate, t)})
                    coverage = {"oracle's C": one.scores(one.gaps, by_oracle, t)["C"]}
                    expected.add(series, t, one.scores(estimate, by_estimate, t) | coverage, " where 2η_t < γ")
        expected.check(rows)


def demonstrators(link, constant=1):
    gumbel = "Boltzmann-Gumbel" if constant == 1 else f"Boltzmann-Gumbel, constant {constant}"
    other = {"Ψ-LITE": bi.Learner("psi")} if link == "phi" else {"Φ-LITE": bi.Learner("phi")}
    three = {"Thompson": bi.Learner("thompson"), "Maillard": bi.Maillard(), gumbel: bi.BoltzmannGumbel(1, constant)}
    return three | other


@pytest.mark.parametrize("constant", [1, 0.5])
def test_end_to_end_inversion(constant):
    table = reproduce("demonstrators", gumbel_constant=constant)
    assert table.query("measure == '2ε < γ'")["mean"].between(0, 1, inclusive="neither").any()
    for (link, arms), rows in table.query("arms < 8").groupby(["link", "arms"]):
        expected, players, rounds = Expected(), demonstrators(link, constant), rows["x"].unique()
        assert rows["series"].unique().tolist() == list(players)
        for series, player in players.items():
            for one in map(Trajectory, runs_of(player, arms, QUICK.short)):
                valid = 2 * one.discrepancies(link)[0][arms:].max() < 0.4
                expected.add(series, QUICK.short, {"2ε < γ": valid})
                estimate, relevant = one.inverted(link, one.q), one.relevant(one.q, 0.4)
                for t in rounds:
                    found = one.scores(estimate, relevant, t) | {
                        "share of other arms": 1 - one.pulls[:t, one.best].mean()
                    }
                    for suffix in ["", " where 2ε < γ"][: 1 + valid]:
                        expected.add(series, t, found, suffix)
        expected.check(rows)


def test_discrepancies():
    for arms, rows in reproduce(14).groupby("arms"):
        expected, rounds = Expected(), rows["x"].unique()
        assert rounds.min() == arms + 1
        for series, player in (demonstrators("phi") | demonstrators("psi")).items():
            links = [link for link in ("phi", "psi") if series in demonstrators(link)]
            assert rows.query("series == @series")["measure"].nunique() == 1 + len(links)
            for one in map(Trajectory, runs_of(player, arms, QUICK.short)):
                found = {f"ε_t against {link}": one.discrepancies(link)[0] for link in links}
                found["ε̃_t"] = one.discrepancies("psi")[1]
                for t in rounds:
                    expected.add(series, t, {name: values[t - 1] for name, values in found.items()})
        expected.check(rows)


@pytest.mark.parametrize(("figure", "link"), [(21, "phi"), (22, "psi")])
def test_a_wrong_prior_and_the_right_one(figure, link):
    table, expected = reproduce(figure), Expected()
    factors = {"× 0.25": 0.25, "× 0.5": 0.5, "× 2": 2, "× 4": 4, "correct prior": 1}
    assert table.groupby("panel")["series"].unique().map(list).to_dict() == {key: list(factors) for key in "abcd"}
    for one in map(Trajectory, runs_of(bi.Learner(link), 4, QUICK.short)):
        relevant = one.relevant(one.q, 0.2)
        for arm, mean in enumerate(["0", "0.33", "0.67", "1"]):
            for series, factor in factors.items():
                estimate = one.inverted(link, one.q, factor ** np.eye(4)[arm])
                for t in table["x"].unique():
                    error = one.scores(estimate, relevant, t)["L"]
                    expected.add(series, t, {f"L, wrong about the arm with mean {mean}": error})
    expected.check(table)


@pytest.mark.parametrize("link", ["phi", "psi"])
def test_amplification(link):
    table = reproduce(3).query("series == @link").pivot(index="x", columns="panel", values="mean")
    q = table.index.to_numpy()
    worst = np.abs([inverse(link, q + eta) - inverse(link, q) for eta in np.linspace(-0.01, 0.01, 5)]).max(axis=0)
    np.testing.assert_allclose(table.T, [inverse(link, q), slope(link, q), worst], rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize("estimator", ["draws", pytest.param("batches", marks=pytest.mark.slow), "windows"])
def test_the_posterior_beside_each_closed_form(estimator):
    learner = bi.Learner("psi", prior_variance=1, world_variance=1)
    rng, expected = np.random.default_rng([SEED, 1]), Expected()
    table = posterior.posterior(estimator, "psi", replace(QUICK, trajectories=3, short=60, long=1000, seed=SEED))
    if estimator == "batches":
        played = [(n, run) for n in (500, 1000, 2000) for run in runs_of(learner, 4, 1000, 3, batch_size=n)]
    else:
        played = [(None, run) for run in runs_of(learner, 4, 60 if estimator == "draws" else 1000, 3)]
    for number, (n, run) in enumerate(played):
        one = Trajectory(run)
        if not any(t for t, _ in one.relevant(one.q, 0.05)):
            continue
        fit = bi.fit(run.log, learner, seed=SEED + number, cores=1, progress=False)
        expected.add(estimator, 0.05, {"converged": fit.diagnose().ok})
        ours = fit.gaps()["mean"].to_numpy().reshape(-1, 4)
        estimates = {
            "draws": one.draws,
            "batches": lambda _, one=one, n=n: {f"n = {n}": one.frequencies()},
            "windows": lambda _, one=one: {f"n = {n}": one.window(n) for n in (20, 50, 100)},
        }
        for series, q in estimates[estimator](rng).items():
            theirs = one.inverted("psi", q)
            for gamma in GAMMAS:
                shared = {(t, a) for t, a in one.relevant(one.q, gamma) if t and np.isfinite(theirs[t, a])}
                errors = {
                    "posterior's L": one.scores(ours, shared)["L"],
                    "closed form's L": one.scores(theirs, shared)["L"],
                }
                expected.add(series, gamma, errors, f", {estimator}")
    expected.check(table)
    figure = plot_picture(picture("posterior"), table)
    assert [len(ax.lines) for ax in figure.axes] == [
        6 * (name == estimator) for name in ("draws", "batches", "windows")
    ]
    pyplot.close(figure)


def test_the_figures_have_the_papers_settings():
    by_arms = [(link, arms) for link in ("phi", "psi") for arms in (2, 4, 8)]
    stated = {number: (figure.family, figure.link, figure.arms) for number, figure in FIGURES.items()}
    assert [stated[number] for number in range(8, 14)] == [("windows", *setting) for setting in by_arms]
    end_to_end = [("demonstrators", *setting) for setting in (("psi", 4), *by_arms[3:], *by_arms[:3])]
    assert [stated[number] for number in (2, *range(15, 21))] == end_to_end
    assert [stated[4], stated[5]] == [("draws", "phi", None), ("draws", "psi", None)]


@pytest.mark.parametrize(
    ("number", "statistic", "panels"),
    [
        (1, "mean", [["constant c(γ−2η)", "constant c(γ)"], ["c(γ−2η)·η"], ["L", "E"], ["C beyond the oracle set"]]),
        (4, "median", [["constant c(γ−2η)", "constant c(γ)"], ["c(γ−2η)·η"]]),
        (15, "mean", [["L where 2ε < γ"], ["share of other arms where 2ε < γ", "C where 2ε < γ"], ["E where 2ε < γ"]]),
        (
            10,
            "mean",
            [
                ["η_t"],
                ["2η_t < γ", "2η < γ so far"],
                ["L where 2η_t < γ", "E where 2η_t < γ"],
                ["C where 2η_t < γ", "oracle's C where 2η_t < γ"],
            ],
        ),
    ],
)
def test_a_panel_draws_its_own_measures(number, statistic, panels):
    table = reproduce(number)
    figure, top = plot_picture(picture(number), table), table[table["arms"] == table["arms"].min()]
    for letter, measures, ax in zip("abcd", panels, figure.axes, strict=False):
        assert set(top.loc[top["panel"] == letter, "measure"]) == set(measures)
        curves = [rows for name in measures for _, rows in top[top["measure"] == name].groupby("series", sort=False)]
        for curve, line in zip(curves, [line for line in ax.lines if line.get_label() != "γ/2"], strict=True):
            np.testing.assert_array_equal(np.nan_to_num(line.get_ydata()), curve[statistic].fillna(0))
    pyplot.close(figure)


def test_the_picture_counts_the_valid_runs():
    table = reproduce(20)
    figure = plot_picture(picture(20), table)
    counts = table.query("measure == 'E where 2ε < γ'").groupby("series", sort=False)["trajectories"].max()
    assert counts.min() < counts.max()
    assert figure.axes[-1].texts[0].get_text().splitlines()[1:] == [f"{name}: {n} of 6" for name, n in counts.items()]
    pyplot.close(figure)


@pytest.mark.parametrize("name", [0, 23, True, 2.5, "figure", None, ["batches"]])
def test_an_unknown_figure_is_refused(name):
    with pytest.raises(bi.InputError, match="from 1 to 22"):
        reproduce(name)


def test_a_number_may_be_text_or_numpys():
    pd.testing.assert_frame_equal(reproduce("03"), reproduce(np.int64(3)))
