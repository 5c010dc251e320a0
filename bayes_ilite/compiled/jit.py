"""Kernels: functions that Numba compiles on first use and keeps on disk, under a digest of their sources.

The digest covers every file that mentions bayes_ilite.compiled.jit, as this one does.
"""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache, cached_property, reduce
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin

import numba
import numpy as np
from numba.extending import register_jitable

from bayes_ilite.caches import say_uncached

Function = TypeVar("Function", bound=Callable[..., Any])

# A kernel's signature is read from these annotations.
Vector = Annotated[np.ndarray, "float64", 1]
Matrix = Annotated[np.ndarray, "float64", 2]
Cube = Annotated[np.ndarray, "float64", 3]
Indices = Annotated[np.ndarray, "int64", 1]
IndexMatrix = Annotated[np.ndarray, "int64", 2]
Actions = Annotated[np.ndarray, "int32", 1]
Marks = Annotated[np.ndarray, "bool", 1]
MarkMatrix = Annotated[np.ndarray, "bool", 2]

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


@cache
def _sources_digest() -> str:
    """Numba notices a change to a kernel's own file, but not to the functions that it calls."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return hashlib.sha256(b"".join(text for text in sources if b"bayes_ilite.compiled.jit" in text)).hexdigest()[:16]


def _form(annotation: Any) -> tuple[str, int]:
    return get_args(annotation)[1:] if get_args(annotation) else (np.dtype(annotation).name, 0)


class Kernel:
    """`inputs` and `outputs` give each argument's and result's dtype and number of axes, by name.

    A kernel returns a tuple of new arrays, and changes none of its arguments.
    """

    def __init__(self, function: Callable[..., Any], outputs: tuple[str, ...], home: str, reorders_sums: bool) -> None:
        signature = inspect.signature(function)
        if get_origin(signature.return_annotation) is not tuple:
            raise TypeError(f"the kernel {home} must return a tuple")
        self.function, self.home, self.reorders_sums = function, home, reorders_sums
        self.inputs = {name: _form(given.annotation) for name, given in signature.parameters.items()}
        self.outputs = dict(zip(outputs, map(_form, get_args(signature.return_annotation)), strict=True))

    def __call__(self, *arguments: Any) -> Any:
        forms = self.inputs.values()
        return self.dispatcher(
            *(
                np.ascontiguousarray(value, dtype) if axes else np.asarray(value, dtype).item()
                for value, (dtype, axes) in zip(arguments, forms, strict=True)
            )
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (self.function.__module__, self.home)

    @cached_property
    def dispatcher(self) -> Any:
        scalars = ((numba.from_dtype(np.dtype(dtype)), axes) for dtype, axes in self.inputs.values())
        signature = tuple(numba.types.Array(kind, axes, "C", readonly=True) if axes else kind for kind, axes in scalars)
        options = _OPTIONS | {"nogil": True} | ({"fastmath": {"contract", "reassoc"}} if self.reorders_sums else {})
        # Numba names its cache files after this.
        self.function.__qualname__ = f"{self.home}.{_sources_digest()}"
        try:
            compiled = numba.njit(self.function, cache=True, **options)
        except RuntimeError:
            say_uncached()
            compiled = numba.njit(self.function, **options)
        compiled.compile(signature)
        compiled.disable_compile()
        return compiled


def _find(module: str, home: str) -> Kernel:
    return reduce(getattr, home.split("."), import_module(module))  # type: ignore[return-value]


def kernel(*outputs: str, home: str = "", reorders_sums: bool = False) -> Callable[[Callable[..., Any]], Kernel]:
    """Make a Kernel with results of these names. `home` is where its module keeps it, if not under its own name.

    Reordering sums lets dot products use vector instructions.
    """
    return lambda function: Kernel(function, outputs, home or function.__name__, reorders_sums)


def inner(function: Function) -> Function:
    """A function that only kernels call, and that makes no array. Without reference counts it is quicker."""
    return register_jitable(_nrt=False, **_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """A scalar function that is pasted into its callers, so that their loops can be vectorised."""
    return register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function)
