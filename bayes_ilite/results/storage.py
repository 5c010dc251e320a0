"""A posterior in one NetCDF file. docs/architecture.md describes the format."""

import json
import os
import zlib
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_ilite.atomic import replacing
from bayes_ilite.errors import InputError
from bayes_ilite.learner.learner import learner_from_fields
from bayes_ilite.learner.serialise import encoded_fields
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.model.epochs import Epochs
from bayes_ilite.model.parameters import Source
from bayes_ilite.model.problem import Setting
from bayes_ilite.results.average import PICKS, Average, Candidate
from bayes_ilite.results.groups import statistics_group
from bayes_ilite.results.migrations import MIGRATIONS, Contents
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.record import Record
from bayes_ilite.results.saved_labels import decode_label, encode_label, require_savable
from bayes_ilite.results.saved_table import decode_table, encode_table
from bayes_ilite.results.variables import dataset, unknown_variables
from bayes_ilite.version import __version__

FORMAT_VERSION = 6
_VERSION_KEY = "bayes_ilite_format"
_LOG_ARRAYS = (
    "actions",
    "forced",
    "rounds",
    "counts",
    "batch_starts",
    "episode_starts",
    "probabilities",
    "rewards",
    "offered",
    "first_pass",
)


def _checksum(description: str, arrays: dict[str, np.ndarray]) -> str:
    total = zlib.crc32(description.encode())
    for name in sorted(arrays):
        total = zlib.crc32(np.ascontiguousarray(arrays[name]).reshape(-1).view(np.uint8).data, total)
    return f"{total:08x}"


def _flattened(posterior: Posterior) -> Contents:
    """All but the log and the epochs, which an average's candidates share."""
    described: dict[str, Any] = {"learner": encoded_fields(posterior.learner)}
    if isinstance(posterior, Average):
        arrays = {"picks": posterior.statistics[PICKS]}
        described |= {"candidates": [], "cautions": posterior.record.cautions}
        for k, found in enumerate(posterior.candidates):
            own, drawn = _flattened(found.posterior) if found.posterior else (None, {})
            described["candidates"].append(
                found._asdict() | {"learner": encoded_fields(found.learner), "posterior": own}
            )
            arrays |= {f"candidate_{k}_{name}": values for name, values in drawn.items()}
        return described, arrays
    variables = posterior.variables
    arrays = {name: getattr(posterior, name) for name in ("latent", "exact_means", "references")}
    arrays |= {f"draws_{name}": values.to_numpy() for name, values in variables.data_vars.items()}
    arrays |= {f"prior_{name}": values.to_numpy() for name, values in posterior.prior.data_vars.items()}
    arrays |= {f"statistic_{name}": values for name, values in posterior.statistics.items()}
    return described | {
        "record": asdict(posterior.record),
        "unknowns": list(posterior.hierarchy.priors),
        "variables": {name: values.dims[2:] for name, values in variables.data_vars.items() if values.size},
        "coords": {dim: labels.tolist() for dim, labels in variables.indexes.items() if dim not in ("chain", "draw")},
        "bridge_seed": posterior.bridge_seed,
    }, arrays


def save(posterior: Posterior, summarised: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """`summarised` is the posterior group, for ArviZ."""
    log = posterior.log
    require_savable(log)
    described, drawn = _flattened(posterior)
    arrays = {f"log_{name}": getattr(log, name) for name in _LOG_ARRAYS}
    epochs = {field.name: getattr(posterior.epochs, field.name) for field in fields(Epochs)}
    described["grain"] = {name: epochs.pop(name) for name in ("by_entry", "with_rewards", "for_an_optimist")}
    described["table"], cells = (None, {}) if log.given is None else encode_table(log.given)
    arrays |= {f"epochs_{name}": values for name, values in epochs.items()} | cells | drawn
    batch_names = None
    if log.batch_labels is not None:
        arrays["log_batch_codes"], batch_names = pd.factorize(log.batch_labels)
    arrays = {name: values for name, values in arrays.items() if values is not None and values.size}
    described |= {
        "arms": log.arms,
        "batch_names": None if batch_names is None else batch_names.tolist(),
        "episodes": {name: labels.tolist() for name, labels in log.episodes.items()},
        "notes": log.notes,
        "doubts": log.doubts,
        "date_form": log.date_form,
        "of_weights": log.of_weights,
    }
    description = json.dumps(described, default=encode_label)
    state = xr.Dataset({name: ([f"{name}_{axis}" for axis in range(a.ndim)], a) for name, a in arrays.items()})
    state["description"] = ("description_0", np.frombuffer(description.encode(), dtype=np.uint8))
    for name, variable in state.variables.items():
        variable.encoding = {"_FillValue": None} | (
            {"zlib": True, "complevel": 1} if str(name).startswith("log_") else {}
        )
    attributes = {
        _VERSION_KEY: FORMAT_VERSION,
        "written_by": __version__,
        "checksum": _checksum(description, arrays),
    }
    groups = {
        "/": xr.Dataset(attrs=attributes),
        "posterior": summarised,
        "sample_stats": statistics_group(posterior),
        "bayes_ilite": state,
    }
    try:
        with replacing(path) as draft:
            xr.DataTree.from_dict(groups).to_netcdf(draft, engine="h5netcdf")
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror or error}); any earlier file is intact") from None


def read(path: str | os.PathLike[str]) -> Posterior:
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such file; check the path")
    try:
        with xr.open_dataset(path, engine="h5netcdf") as root:
            attributes = dict(root.attrs)
        if _VERSION_KEY not in attributes:
            raise InputError(
                f"{path}: is not a saved bayes_ilite fit; give the fit.nc that save() or the fit command wrote"
            )
        if attributes[_VERSION_KEY] > FORMAT_VERSION:
            raise InputError(
                f"{path}: has format version {attributes[_VERSION_KEY]}, newer than this release reads "
                f"({FORMAT_VERSION}); upgrade bayes_ilite"
            )
        state = xr.load_dataset(path, group="bayes_ilite", engine="h5netcdf")
        arrays = {str(name): variable.to_numpy() for name, variable in state.items()}
        description = arrays.pop("description").tobytes().decode()
        if _checksum(description, arrays) != attributes["checksum"]:
            raise ValueError("its checksum does not match")
    except InputError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError, TypeError, AttributeError) as error:
        cause = " ".join(str(error).split())[:100]
        raise InputError(f"{path}: is damaged or not a saved fit ({cause}); restore it, or fit the log again") from None
    contents = json.loads(description, object_hook=decode_label), arrays
    for version in range(attributes[_VERSION_KEY], FORMAT_VERSION):
        contents = MIGRATIONS[version](*contents)
    return _rebuild(*contents)


def _prefixed(prefix: str, arrays: dict[str, Any]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}


def _rebuild(described: dict[str, Any], arrays: dict[str, Any]) -> Posterior:
    names = described["batch_names"]
    # An array that is None or empty is not stored.
    arrays = dict.fromkeys(f"log_{name}" for name in _LOG_ARRAYS) | arrays
    log = ActionLog(
        arms=tuple(described["arms"]),
        batch_labels=None if names is None else pd.Index(names)[arrays["log_batch_codes"]],
        episodes=pd.DataFrame(described["episodes"], pd.RangeIndex(len(arrays["log_episode_starts"]) - 1)),
        notes=tuple(described["notes"]),
        doubts=tuple(described.get("doubts", ())),
        date_form=described.get("date_form"),
        of_weights=described["of_weights"],
        given=described["table"] and decode_table(described["table"], arrays),
        **{name: arrays[f"log_{name}"] for name in _LOG_ARRAYS},
    )
    return _unflattened(log, Epochs(**_prefixed("epochs_", arrays) | described["grain"]), described, arrays)


def _unflattened(log: ActionLog, epochs: Epochs, described: dict[str, Any], arrays: dict[str, Any]) -> Posterior:
    setting = Setting(log, learner_from_fields(described["learner"]), epochs)
    if "candidates" in described:
        candidates = []
        for k, entry in enumerate(described["candidates"]):
            own = entry["posterior"] and _unflattened(
                log, epochs, entry["posterior"], _prefixed(f"candidate_{k}_", arrays)
            )
            candidates.append(Candidate(**entry | {"learner": learner_from_fields(entry["learner"]), "posterior": own}))
        return Average.of(setting.learner, candidates, arrays["picks"], described["cautions"])
    hierarchy, draws, shape = setting.hierarchy, _prefixed("draws_", arrays), arrays["latent"].shape[:2]
    # Labels may print alike, and positions cannot.
    ours = replace(hierarchy, arms=range(log.n_arms))
    normals = ours.taken_from(replace(ours, priors={name: ours.priors[name] for name in described["unknowns"]}), draws)

    def labelled(found: dict[str, np.ndarray]) -> xr.Dataset:
        named = {name: (dims, found[name]) for name, dims in described["variables"].items() if name in found}
        return dataset(named, next(iter(named.values()))[1].shape, described["coords"]) if named else xr.Dataset()

    others = labelled({name: values for name, values in draws.items() if name not in normals})
    record = described["record"]
    sources = {
        name: Source(source[0], source[1], tuple(source[2])) for name, source in record.get("sources", {}).items()
    }
    listed = {name: tuple(record.get(name, ())) for name in ("cautions", "retries", "checksums", "log_evidence")}
    return Posterior(
        log,
        setting.learner,
        setting.epochs,
        variables=unknown_variables(setting, normals, shape).assign(others),
        prior=labelled(_prefixed("prior_", arrays)),
        statistics=_prefixed("statistic_", arrays),
        record=Record(**record | listed | {"sources": sources}),
        bridge_seed=described["bridge_seed"],
        latent=arrays["latent"],
        references=arrays["references"],
        exact_means=arrays.get("exact_means"),
    )
