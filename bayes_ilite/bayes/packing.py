"""Passing a named tuple of arrays through the one pointer that a C callback gets.

The arrays are borrowed, not copied: the caller keeps the tuple alive while the pointer is in use.
"""

from collections.abc import Iterator
from itertools import count
from typing import Any, get_type_hints

import numba
import numpy as np
from numba.extending import intrinsic

_SCALARS = {int: numba.int64, float: numba.float64}


def _numba_type(hint: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    if hasattr(hint, "__metadata__"):
        return hint.__metadata__[0]
    members = [_numba_type(member) for member in get_type_hints(hint, include_extras=True).values()]
    return numba.types.BaseTuple.from_types(members, hint)


def _words(value: Any, kind: Any) -> Iterator[int]:
    if isinstance(kind, numba.types.BaseTuple):
        for member, member_kind in zip(value, kind, strict=True):
            yield from _words(member, member_kind)
    elif numba.typeof(value) != kind:
        raise TypeError(f"expected {kind}, not {numba.typeof(value)}")
    elif isinstance(kind, numba.types.Array):
        yield from (value.ctypes.data, *value.shape)
    else:
        yield int(np.array(value).view(np.int64))


def pack(value: tuple) -> np.ndarray:
    """Each array's address and shape and each scalar's bits, in order."""
    return np.fromiter(_words(value, _numba_type(type(value))), dtype=np.int64)


def unpacker(cls: type) -> Any:
    """A function for compiled code that turns the address of `pack(value)` back into the tuple."""
    result = _numba_type(cls)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = context.get_value_type(numba.int64)
        words, places = builder.bitcast(arguments[0], word.as_pointer()), count()

        def read() -> Any:
            return builder.load(builder.gep(words, [word(next(places))]))

        def build(kind: Any) -> Any:
            if isinstance(kind, numba.types.BaseTuple):
                return context.make_tuple(builder, kind, [build(member) for member in kind])
            if not isinstance(kind, numba.types.Array):
                return builder.bitcast(read(), context.get_value_type(kind))
            array = context.make_array(kind)(context, builder)
            data, shape = builder.inttoptr(read(), array.data.type), [read() for _ in range(kind.ndim)]
            strides = [word(kind.dtype.bitwidth // 8)]
            for length in shape[:0:-1]:
                strides.insert(0, builder.mul(strides[0], length))
            context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
            return array._getvalue()

        return build(result)

    return intrinsic(lambda typing_context, address: (result(numba.types.voidptr), generate))
