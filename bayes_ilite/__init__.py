"""What a bandit learner believed, inferred from its choices alone.

Names load on first use, so the command's help, the simulator and the closed form never import PyMC.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayes_ilite.caches import lend_scratch_folder
from bayes_ilite.version import __version__

_HOMES = {
    "errors": ["InputError", "ReadingWarning"],
    "logs.action_log": ["ActionLog", "read_log"],
    "learner.learner": ["Learner"],
    "learner.links": ["Link", "link"],
    "learner.unknown": ["Unknown"],
    "simulation.demonstrators": ["UCB", "BoltzmannGumbel", "Elimination", "Maillard"],
    "simulation.protocol": ["Demonstrator", "History"],
    "simulation.run": ["Run"],
    "simulation.replaying": ["replay"],
    "simulation.simulate": ["simulate", "simulate_runs"],
    "closed_form": ["baselines", "bounds", "measures"],
    "closed_form.ilite": ["ClosedForm", "ilite"],
    "summary": ["Check", "Summary"],
    "results.diagnostics": ["ConvergenceWarning"],
    "inference.fitting": ["fit", "sample"],
    "inference.importing": ["fit_from_idata"],
    "model.build": ["add_beliefs", "build_model"],
    "results.fit": ["Fit", "load"],
    "studies.calibration": ["Calibration", "calibrate"],
    "studies.comparison": ["Comparison", "compare"],
    "studies.many_logs": ["fit_many"],
    "studies.paper.reproduce": ["reproduce"],
    "studies.sensitivity": ["Sensitivity", "sensitivity"],
    "reporting.candidate_plot": ["plot_candidates"],
    "reporting.fit_plots": ["plot_believed_best", "plot_gap_density", "plot_gaps", "plot_shares"],
    "reporting.parameter_plot": ["plot_prior_posterior"],
    "reporting.report": ["write_report"],
    "reporting.study_plots": ["plot_calibration", "plot_comparison", "plot_sensitivity"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}

if TYPE_CHECKING:
    from bayes_ilite.closed_form import baselines, bounds, measures
    from bayes_ilite.closed_form.ilite import ClosedForm, ilite
    from bayes_ilite.errors import InputError, ReadingWarning
    from bayes_ilite.inference.fitting import fit, sample
    from bayes_ilite.inference.importing import fit_from_idata
    from bayes_ilite.learner.learner import Learner
    from bayes_ilite.learner.links import Link, link
    from bayes_ilite.learner.unknown import Unknown
    from bayes_ilite.logs.action_log import ActionLog, read_log
    from bayes_ilite.model.build import add_beliefs, build_model
    from bayes_ilite.reporting.candidate_plot import plot_candidates
    from bayes_ilite.reporting.fit_plots import plot_believed_best, plot_gap_density, plot_gaps, plot_shares
    from bayes_ilite.reporting.parameter_plot import plot_prior_posterior
    from bayes_ilite.reporting.report import write_report
    from bayes_ilite.reporting.study_plots import plot_calibration, plot_comparison, plot_sensitivity
    from bayes_ilite.results.diagnostics import ConvergenceWarning
    from bayes_ilite.results.fit import Fit, load
    from bayes_ilite.simulation.demonstrators import UCB, BoltzmannGumbel, Elimination, Maillard
    from bayes_ilite.simulation.protocol import Demonstrator, History
    from bayes_ilite.simulation.replaying import replay
    from bayes_ilite.simulation.run import Run
    from bayes_ilite.simulation.simulate import simulate, simulate_runs
    from bayes_ilite.studies.calibration import Calibration, calibrate
    from bayes_ilite.studies.comparison import Comparison, compare
    from bayes_ilite.studies.many_logs import fit_many
    from bayes_ilite.studies.paper.reproduce import reproduce
    from bayes_ilite.studies.sensitivity import Sensitivity, sensitivity
    from bayes_ilite.summary import Check, Summary

__all__ = [
    "UCB",
    "ActionLog",
    "BoltzmannGumbel",
    "Calibration",
    "Check",
    "ClosedForm",
    "Comparison",
    "ConvergenceWarning",
    "Demonstrator",
    "Elimination",
    "Fit",
    "History",
    "InputError",
    "Learner",
    "Link",
    "Maillard",
    "ReadingWarning",
    "Run",
    "Sensitivity",
    "Summary",
    "Unknown",
    "__version__",
    "add_beliefs",
    "baselines",
    "bounds",
    "build_model",
    "calibrate",
    "compare",
    "fit",
    "fit_from_idata",
    "fit_many",
    "ilite",
    "link",
    "load",
    "measures",
    "plot_believed_best",
    "plot_calibration",
    "plot_candidates",
    "plot_comparison",
    "plot_gap_density",
    "plot_gaps",
    "plot_prior_posterior",
    "plot_sensitivity",
    "plot_shares",
    "read_log",
    "replay",
    "reproduce",
    "sample",
    "sensitivity",
    "simulate",
    "simulate_runs",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'bayes_ilite' has no attribute {name!r}")
    lend_scratch_folder()
    home = f"bayes_ilite.{_HOME_OF[name]}"
    return import_module(f"{home}.{name}") if _HOME_OF[name] == "closed_form" else getattr(import_module(home), name)


def __dir__() -> list[str]:
    return __all__
