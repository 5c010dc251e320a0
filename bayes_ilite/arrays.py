"""One set of array functions for NumPy arrays and PyTensor variables, so that each formula is written once.

Neither library is imported until a function is called, so `--help` can read the parts' declarations.
"""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from operator import attrgetter
from typing import Any


def is_symbolic(*values: Any) -> bool:
    """Whether any is a PyTensor variable."""
    return "pytensor" in sys.modules and any(hasattr(value, "owner") and hasattr(value, "type") for value in values)


@cache
def _find(module: str, name: str) -> Callable[..., Any]:
    return attrgetter(name)(import_module(module))


@cache
def _either(numeric: tuple[str, str], symbolic: str) -> Callable[..., Any]:
    def function(*arguments: Any, **options: Any) -> Any:
        listed = arguments[0] if isinstance(arguments[0], list) else arguments
        return _find(*(("pytensor.tensor", symbolic) if is_symbolic(*listed) else numeric))(*arguments, **options)

    return function


class _Functions:
    """`xp.exp`, `xp.where` and so on: any function that both libraries know by one name, and those below."""

    inv = staticmethod(_either(("numpy", "linalg.inv"), "linalg.inv"))
    cholesky = staticmethod(_either(("numpy", "linalg.cholesky"), "linalg.cholesky"))
    expit = staticmethod(_either(("scipy.special", "expit"), "sigmoid"))
    gammaln = staticmethod(_either(("scipy.special", "gammaln"), "gammaln"))
    logsumexp = staticmethod(_either(("scipy.special", "logsumexp"), "logsumexp"))
    log_softmax = staticmethod(_either(("scipy.special", "log_softmax"), "special.log_softmax"))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return _either(("numpy", name), name)


xp = _Functions()
