"""What each command does."""

from argparse import Namespace
from pathlib import Path

import bayes_ilite as bi
from bayes_ilite.cli.inputs import design_from, given, learner_from, log_from, offers_from
from bayes_ilite.cli.messages import MISTAKE, complain, complaining
from bayes_ilite.cli.outputs import require_room, staged, write_csv, write_figure
from bayes_ilite.cli.parser import SAMPLER_FLAGS
from bayes_ilite.errors import require_share
from bayes_ilite.learner.learner import changed_fields
from bayes_ilite.learner.values import require_known
from bayes_ilite.results.saved_labels import require_savable
from bayes_ilite.results.tables import require_by
from bayes_ilite.simulation.regressors import require_rows

_FIT_FILES = ["gaps.csv", "fit.nc", "report.html", "regressors.csv"]


def _out(arguments: Namespace, *names: str) -> Path:
    require_room(Path(arguments.out), list(names), arguments.overwrite)
    return Path(arguments.out)


def fit(arguments: Namespace) -> int:
    learner, options = learner_from(arguments), given(arguments, [*SAMPLER_FLAGS, "seed", "use_rewards"])
    require_share("--prob", arguments.prob)
    if Path(arguments.log).is_dir():
        return _fit_folder(arguments, learner, options)
    out = _out(arguments, *_FIT_FILES)
    log = _savable_log(arguments, Path(arguments.log))
    print(f"Fitting {learner!r}")
    result = bi.fit(log, learner, cores=arguments.workers, **options)
    _save_fit(result, out, arguments)
    _report_on(result, out, arguments)
    return 0


def _savable_log(arguments: Namespace, path: Path) -> bi.ActionLog:
    log = log_from(arguments, path)
    require_savable(log)
    require_by(log, arguments.by)
    if arguments.regressors:
        require_rows(log)
    return log


def _save_fit(result: "bi.Fit", out: Path, arguments: Namespace) -> None:
    """Before anything is drawn or checked. An earlier report would describe a different fit."""
    with staged(out, outdated=["report.html", "regressors.csv"]) as drafts:
        result.save(drafts / "fit.nc")
        write_csv(result.gaps(arguments.prob, by=arguments.by), drafts / "gaps.csv")
        if arguments.regressors:
            write_csv(result.regressors(arguments.prob), drafts / "regressors.csv")


def _report_on(result: "bi.Fit", out: Path, arguments: Namespace) -> None:
    print(f"\n{result.summary(arguments.prob).text}\n")
    verdict = result.diagnose() if arguments.no_report else result.check()
    print(verdict.text)
    if not arguments.no_report:
        with staged(out) as drafts:
            bi.write_report(result, drafts / "report.html")
    if not verdict.ok or result.surprises:
        complain(f"the fit in {out} did not pass its checks; see above", "warning")


def _fit_folder(arguments: Namespace, learner: bi.Learner, options: dict) -> int:
    from bayes_ilite.studies.many_logs import logs_in
    from bayes_ilite.studies.parallel import describe_failure

    paths = logs_in(Path(arguments.log))
    unique = len({path.stem.casefold() for path in paths}) == len(paths)
    folders = {path: Path(arguments.out, path.stem if unique else path.name) for path in paths}
    for folder in folders.values():
        require_room(folder, _FIT_FILES, arguments.overwrite)
    logs, saved = {}, {}
    for path in paths:
        with complaining():
            logs[path] = _savable_log(arguments, path)
    for path, result in bi.fit_many(logs, learner, executor=arguments.workers, **options).items():
        if isinstance(result, BaseException):
            complain(f"{path}: {describe_failure(result)}")
            continue
        with complaining():
            _save_fit(result, folders[path], arguments)
            saved[path] = result
    for path, result in saved.items():
        print(f"\n{path}:", end="")
        _report_on(result, folders[path], arguments)
    print(f"Fitted {len(saved)} of {len(paths)} logs")
    return 0 if len(saved) == len(paths) else MISTAKE


def ilite(arguments: Namespace) -> None:
    learner, out = learner_from(arguments, policy=arguments.link), _out(arguments, "ilite.csv")
    result = bi.ilite(
        log_from(arguments),
        learner,
        **given(arguments, ["link", "estimator", "threshold", "reference", "seed"]),
    )
    print(result)
    with staged(out) as drafts:
        write_csv(result.gaps(), drafts / "ilite.csv")


def simulate(arguments: Namespace) -> None:
    out = _out(arguments, "log.csv", "truth.csv")
    player: bi.Learner | bi.Demonstrator = (learner := learner_from(arguments, policy=arguments.demonstrator and "phi"))
    if arguments.demonstrator:
        if arguments.policy or set(changed_fields(learner)) - {"noise_variance"}:
            raise bi.InputError("--demonstrator takes --noise-variance and none of the learner's other flags")
        kinds = {
            "maillard": bi.Maillard,
            "boltzmann-gumbel": bi.BoltzmannGumbel,
            "ucb": bi.UCB,
            "elimination": bi.Elimination,
        }
        require_known(learner, "--demonstrator")
        player = kinds[arguments.demonstrator](learner.noise_variance)
    options = design_from(arguments) | given(arguments, ["episodes", "counts", "seed"])
    run = bi.simulate(player, offered=offers_from(arguments), **options)
    print(run.log)
    with staged(out) as drafts:
        seen = run.log_with(probabilities=arguments.with_probabilities, rewards=arguments.with_rewards)
        write_csv(seen.to_frame(), drafts / "log.csv")
        write_csv(run.gaps(), drafts / "truth.csv")


def demo(arguments: Namespace) -> None:
    out = _out(arguments, "demo.png", "errors.csv", "gaps.csv", "log.csv")
    # The closed form has to be told the prior, so both are.
    learner = bi.Learner("phi", prior_variance=1, world_variance=1)
    seed = 0 if arguments.seed is None else arguments.seed
    print("Simulating 2,000 rounds on arms with means 0, 1/3, 2/3 and 1, then inverting the actions alone.")
    run = bi.simulate(learner, [0, 1 / 3, 2 / 3, 1], 2000, seed=seed)
    result = bi.compare(run, learner, checkpoints=0, seed=seed)
    print(f"\n{result!r}\n\n{result.fit.diagnose().text}")
    with staged(out) as drafts:
        figure = bi.plot_comparison(result, log_time=True)
        errors = ", ".join(f"{row.method} {row.L:.3f}" for row in result.table.itertuples())
        figure.supxlabel(f"round\nMean error on the relevant rounds: {errors}", fontsize="medium")
        write_figure(figure, drafts / "demo.png")
        for name, table in (("errors", result.table), ("gaps", result.gaps), ("log", run.log.to_frame())):
            write_csv(table, drafts / f"{name}.csv")


def report(arguments: Namespace) -> None:
    path = Path(arguments.out or Path(arguments.fit).parent)
    path = path if path.suffix.lower() in (".html", ".htm") else path / "report.html"
    result = bi.load(arguments.fit)
    require_room(path.parent, [path.name], arguments.overwrite or arguments.out is None)
    with staged(path.parent) as drafts:
        bi.write_report(result, drafts / path.name)


def _study_options(arguments: Namespace, *names: str) -> dict:
    return given(arguments, [*SAMPLER_FLAGS, "seed", "prob", "use_rewards", *names]) | {"executor": arguments.workers}


def compare(arguments: Namespace) -> None:
    learner, out = (
        learner_from(arguments),
        _out(arguments, "comparison.csv", "comparison.png", "both_gaps.csv", "real_time.csv"),
    )
    log = log_from(arguments)
    options = _study_options(arguments, "link", "estimator", "threshold", "checkpoints")
    result = bi.compare(log, learner, truth=bi.replay(log, learner) if arguments.score else None, **options)
    print(f"\n{result!r}\n")
    with staged(out) as drafts:
        write_figure(bi.plot_comparison(result), drafts / "comparison.png")
        for name, table in (
            ("comparison", result.table),
            ("both_gaps", result.gaps),
            ("real_time", result.real_time),
        ):
            write_csv(table, drafts / f"{name}.csv")


def sensitivity(arguments: Namespace) -> None:
    learner, out = learner_from(arguments), _out(arguments, "sensitivity.csv", "sensitivity.png")
    options = _study_options(arguments, "factors", "one_at_a_time", "policies", "estimator")
    result = bi.sensitivity(log_from(arguments), learner, **options)
    print(f"\n{result.text}\n")
    with staged(out) as drafts:
        write_figure(bi.plot_sensitivity(result), drafts / "sensitivity.png")
        write_csv(result.table, drafts / "sensitivity.csv")


def calibrate(arguments: Namespace) -> None:
    learner, out = learner_from(arguments), _out(arguments, "calibration.csv", "calibration.png", "ranks.csv")
    result = bi.calibrate(learner, **design_from(arguments), **_study_options(arguments, "runs"))
    print(f"\n{result!r}\n")
    with staged(out) as drafts:
        write_figure(bi.plot_calibration(result), drafts / "calibration.png")
        write_csv(result.table, drafts / "calibration.csv")
        write_csv(result.ranks, drafts / "ranks.csv")


def reproduce(arguments: Namespace) -> None:
    from bayes_ilite.reporting.paper_plots import plot_picture
    from bayes_ilite.studies.paper.figures import FAMILIES, figures_of, picture

    if arguments.name:
        experiments = {arguments.name: [picture(arguments.name)]}
    else:
        experiments = {name: [picture(name), *figures_of(name)] for name in FAMILIES if figures_of(name)}
    out = _out(
        arguments, *(one.name + end for some in experiments.values() for one in some for end in (".csv", ".png"))
    )
    options = given(arguments, ["quick", "seed", "gumbel_constant"])
    for place, (name, pictures) in enumerate(experiments.items()):
        print(f"Experiment {place + 1} of {len(experiments)}: {pictures[0].name}")
        table = bi.reproduce(name, executor=arguments.workers, **options)
        with staged(out) as drafts:
            for one in pictures:
                write_figure(plot_picture(one, rows := one.rows(table)), drafts / f"{one.name}.png")
                write_csv(rows, drafts / f"{one.name}.csv")
