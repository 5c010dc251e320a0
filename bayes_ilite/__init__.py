"""What a bandit learner believed, inferred from its choices alone.

Names load on first use, so the command's help, the simulator and the closed form never import PyMC.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayes_ilite.version import __version__

_HOMES = {
    "errors": ["InputError"],
    "logs.action_log": ["ActionLog"],
    "logs.files": ["read_log"],
    "learner.learner": ["Learner"],
    "learner.links": ["Link", "link"],
    "learner.unknown": ["Unknown"],
    "simulation.demonstrators": ["UCB", "BoltzmannGumbel", "Elimination", "Maillard"],
    "simulation.protocol": ["Demonstrator", "History"],
    "simulation.run": ["Run"],
    "simulation.simulate": ["replay", "simulate", "simulate_runs"],
    "closed_form": ["baselines", "bounds", "measures"],
    "closed_form.ilite": ["ClosedForm", "ilite"],
    "summary": ["Check", "Summary"],
    "bayes.diagnostics": ["ConvergenceWarning"],
    "bayes.fitting": ["fit"],
    "bayes.model": ["add_beliefs", "build_model", "fit_from_idata"],
    "bayes.result": ["Fit"],
    "bayes.storage": ["load"],
    "studies.calibration": ["Calibration", "calibrate"],
    "studies.comparison": ["Comparison", "compare"],
    "studies.many_logs": ["fit_many"],
    "studies.paper.reproduce": ["reproduce"],
    "studies.sensitivity": ["Sensitivity", "sensitivity"],
    "reporting.fit_plots": [
        "plot_believed_best",
        "plot_gap_density",
        "plot_gaps",
        "plot_prior_posterior",
        "plot_shares",
    ],
    "reporting.report": ["write_report"],
    "reporting.study_plots": ["plot_calibration", "plot_comparison", "plot_sensitivity"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}

#TYPES


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'bayes_ilite' has no attribute {name!r}")
    home = f"bayes_ilite.{_HOME_OF[name]}"
    return import_module(f"{home}.{name}") if _HOME_OF[name] == "closed_form" else getattr(import_module(home), name)


def __dir__() -> list[str]:
    return sorted([*_HOME_OF, "__version__"])
