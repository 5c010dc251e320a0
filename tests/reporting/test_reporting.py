import base64
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from priors import with_priors

import bayes_ilite as bi

AWKWARD = ["<b>bold</b>", "$x$", r"$\frac{$", "_under", "=1+1"]


@pytest.fixture(scope="module")
def awkward_fit():
    run = bi.simulate(with_priors("phi"), np.linspace(0, 0.5, 5), 150, arms=AWKWARD, seed=0)
    return bi.fit(run.log, with_priors("phi", lapse=bi.Unknown(0.05, 2)), seed=0, progress=False)


def test_the_plotted_line_is_the_table(fit, run):
    figure = bi.plot_gaps(fit, truth=run, arms=[1], log_time=True)
    mean, truth = figure.axes[0].lines[:2]
    np.testing.assert_array_equal(mean.get_ydata(), fit.gaps().query("arm == 1")["mean"])
    np.testing.assert_array_equal(truth.get_ydata(), run.gaps().query("arm == 1")["gap"])
    assert figure.axes[0].get_xscale() == "log"


def test_weeks_over_a_new_year_are_plotted_in_their_order():
    log = bi.ActionLog.from_counts({"week": [51, 52, 1, 2], "A": [50, 30, 20, 9], "B": [60, 70, 95, 90]})
    weekly = bi.fit(log, with_priors("phi"), seed=0, draws=50, progress=False)
    for plot in (bi.plot_gaps, bi.plot_believed_best):
        assert plot(weekly).axes[0].lines[0].get_xdata().tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("plot", ["plot_gaps", "plot_gap_density", "plot_believed_best"])
def test_plots_draw_on_a_given_axis(fit, plot):
    figure, ax = pyplot.subplots()
    assert getattr(bi, plot)(fit, ax=ax) is figure
    assert ax.has_data()


def test_labels_stay_text_in_the_report_and_its_pictures(awkward_fit, tmp_path):
    bi.write_report(awkward_fit, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    pictures = "".join(base64.b64decode(data).decode() for data in re.findall(r'base64,([^"]+)', page))
    for text in (page, pictures, awkward_fit._repr_html_(), awkward_fit.log._repr_html_()):
        assert "<b>" not in text
        assert "&lt;b&gt;bold" in text
    assert ">arm $x$<" in pictures
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    headings = [
        "What the learner believed",
        "What this rests on",
        "Pictures",
        "Checks",
        "The closed form",
        "What the log cannot tell",
    ]
    assert re.findall(r"<h[12][^>]*>([^<]+)", page) == headings


@pytest.mark.parametrize("batches", [pd.date_range("2024-01-01", periods=6), [f"week {n}" for n in range(6)]])
def test_reports_on_counts_with_dates_or_names(batches, tmp_path):
    counts = pd.DataFrame({"A": [50, 40, 30, 20, 22, 10], "B": [50, 60, 70, 80, 78, 90]}, index=batches)
    log = bi.ActionLog.from_counts(counts, cumulative=False)
    fit = bi.fit(log, bi.Learner("thompson", rewards="bernoulli"), seed=0, draws=200, progress=False)
    bi.write_report(fit, tmp_path / "report.html")
    assert f"At batch {str(batches[-1])[:10]} the learner believed that arm B" in (tmp_path / "report.html").read_text(
        encoding="utf-8"
    )
