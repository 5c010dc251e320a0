"""One self-contained HTML page about a Fit."""

import base64
import io
import os
import warnings
from importlib.resources import files
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup
from matplotlib import pyplot, rc_context
from matplotlib.figure import Figure

from bayes_ilite.atomic import replacing
from bayes_ilite.errors import InputError
from bayes_ilite.progress import progress_bar
from bayes_ilite.reporting import fit_plots
from bayes_ilite.reporting.assumptions import assumptions, blind_spots
from bayes_ilite.reporting.candidate_plot import plot_candidates
from bayes_ilite.reporting.parameter_plot import plot_prior_posterior
from bayes_ilite.results.average import Average
from bayes_ilite.results.fit import Fit
from bayes_ilite.results.learnt import learnt
from bayes_ilite.studies.comparison import agreement
from bayes_ilite.studies.inverters import closed_form_beside
from bayes_ilite.summary import Summary, table_html
from bayes_ilite.version import __version__

_MOST_CLOSED_FORM_CELLS = 20_000_000


def write_report(fit: Fit, path: str | os.PathLike[str]) -> None:
    """Write the answer, its assumptions, pictures and checks as one HTML file that needs nothing else."""
    log, log_time = fit.log, fit.log.counts is None and fit.log.layout.step_starts[1] > 200
    closed, compared = _closed_form(fit)
    plots: list[tuple[str, Any]] = [
        (
            "How far behind the reference the learner believed each arm was.",
            lambda: fit_plots.plot_gaps(fit, log_time=log_time),
        ),
        ("Which arm it believed best.", lambda: fit_plots.plot_believed_best(fit, log_time=log_time)),
        ("Its last gaps: the wider the hill, the less we know.", lambda: fit_plots.plot_gap_density(fit)),
    ]
    averaged = isinstance(fit.posterior, Average)
    if averaged:
        plots.append(("Which policy the choices favour, and the last gaps under each.", lambda: plot_candidates(fit)))
    if fit.posterior.predicts:
        plots.append(
            ("The shares it gave each arm, against the model's.", lambda: fit_plots.plot_shares(fit, log_time=log_time))
        )
    if learnt(fit.posterior):
        plots.append(
            (
                "What the log taught us about each unknown setting.",
                lambda: plot_prior_posterior(fit),
            )
        )
    pictures = []
    with progress_bar(len(plots), "Drawing", True) as bar:
        for caption, plot in plots:
            pictures.append({"caption": caption, **_embedded(plot())})
            bar.update()
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["table"] = lambda table: Markup(
        table_html(table.rename(columns=lambda name: name.replace("_", " ")))
    )
    page = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8")).render(
        answer=fit.summary(),
        check=fit.check() if fit.posterior.replayable else fit.diagnose(),
        diagnosis=fit.diagnose(),
        assumptions=assumptions(fit),
        candidates=Summary(fit.candidates().drop(columns="learner") if averaged else pd.DataFrame(), ""),
        log=log,
        parameters=fit.parameters(),
        pictures=pictures,
        compared=compared,
        closed_picture=closed and _embedded(fit_plots.plot_gaps(fit, closed_form=closed, log_time=log_time)),
        blind_spots=blind_spots(fit),
        version=__version__,
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _closed_form(fit: Fit) -> tuple[Any, Summary]:
    log = fit.log
    if log.layout.step_starts[-1] * log.n_arms > _MOST_CLOSED_FORM_CELLS:
        return None, agreement(fit, None, ["The log is too long to invert round by round here; use the ilite command."])
    try:
        closed, notes = closed_form_beside(log, fit.learner, reference=fit.posterior.named_reference)
    except InputError as reason:
        closed, notes = None, [f"The closed form does not apply: {reason}."]
    return closed if closed and closed.relevant_pulls.any() else None, agreement(fit, closed, notes)


def _embedded(figure: Figure) -> dict[str, Any]:
    """As an SVG image whose text the browser sets, in whatever script the labels use."""
    buffer = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "bayes_ilite"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    pyplot.close(figure)
    return {"data": base64.b64encode(buffer.getvalue()).decode(), "wide": figure.get_figwidth() > 7}
