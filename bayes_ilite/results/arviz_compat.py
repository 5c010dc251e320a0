"""What differs between ArviZ 0.x (with PyMC 5) and ArviZ 1 (with PyMC 6)."""

import warnings
from functools import cache
from typing import Any

import xarray as xr


@cache
def arviz() -> Any:
    with warnings.catch_warnings():
        # ArviZ 0.23 announces its successor on import; our users did not ask for either.
        warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
        import arviz

    return arviz


def inference_data(groups: dict[str, xr.Dataset]) -> Any:
    """An InferenceData or a DataTree, whichever this ArviZ works with."""
    return arviz().InferenceData(**groups) if arviz().__version__.startswith("0.") else xr.DataTree.from_dict(groups)
