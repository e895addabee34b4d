"""Hands a function's arguments to the native module, uncopied where they are Arrow or plain NumPy."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Set
from typing import Any, TypeAlias

from . import _rocql

# A NumPy array, a Series, an Arrow array or a list.
Column: TypeAlias = Iterable[Any]


def call(
    name: str,
    columns: list[Column],
    constants: list[float],
    weight: Column | None = None,
    sample_weight: Column | None = None,
) -> Any:
    if weight is not None and sample_weight is not None:
        raise TypeError("give weight or sample_weight, not both")
    if weight is not None or sample_weight is not None:
        columns += [column for column in (weight, sample_weight) if column is not None]
    return _rocql.compute(name, [prepare(column) for column in columns], constants)


def prepare(column: Any) -> object:
    """A list, something with an Arrow or buffer interface, or a tuple that holds Booleans as bytes."""
    # Nothing can be a NumPy array unless NumPy has been imported.
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(getattr(column, "dtype", None), numpy.dtype):
        return from_numpy(numpy.asanyarray(column))
    if isinstance(column, str | bytes | Mapping | Set) or hasattr(column, "columns"):
        raise TypeError(f"a {type(column).__name__} is not one column; pass an array, a Series or a list")
    if hasattr(column, "__arrow_c_array__") or hasattr(column, "__arrow_c_stream__"):
        return column
    if numpy is not None and hasattr(column, "__array__"):
        return from_numpy(numpy.asarray(column))
    return column if isinstance(column, list) else list(column)


def from_numpy(array: Any) -> object:
    if array.ndim != 1:
        if array.shape[1:] != (1,):
            raise _rocql.Error(f"an array of shape {array.shape} is not one column; pick one, as in p[:, 1]")
        array = array[:, 0]
    dtype, flags = array.dtype, array.flags
    if dtype.kind not in "biuf" or not array.size or hasattr(array, "mask"):
        return array.tolist()
    if dtype.itemsize > 8:
        raise TypeError(f"{dtype} would be rounded; convert it with astype(float)")
    if dtype.char == "e" or not (flags.c_contiguous and flags.aligned and dtype.isnative):
        array = array.astype("f4" if dtype.char == "e" else dtype.newbyteorder("="), order="C")
    return (array.view("u1"),) if dtype.kind == "b" else array
