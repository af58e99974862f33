"""The operators that the code of this package is written in, and their NumPy implementation.

That code is the subset of Python that ONNX Script compiles. It has `if`, `for ... in range` and `while name`, but no
early return, attribute access, `and`, `or` or `~`. An index has at most one variable component, and -1 only by itself.
Integers are divided with `op.Div`. Each module has a `define_` function that binds the code to one `Dialect` and to the
constants of one model.
"""

from collections.abc import Callable
from functools import reduce
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

type Array = Any  # a NumPy array or scalar, or the ONNX value that stands for it

# ONNX's element type numbers, for `op.Cast`.
FLOAT = 1
INT64 = 7


class Dialect(NamedTuple):
    op: Any  # ONNX operators, with the signatures of opset 18
    define: Callable[[Callable[..., Any]], Callable[..., Any]]  # decorates every function
    find_indices: Callable[[Array], Array]  # of the true values of a 1D mask
    get_length: Callable[[Array], Array]  # of the first axis
    stack: Callable[..., Array]  # scalars of one type, as a vector


def _create_reduction(function: np.ufunc) -> Callable[..., Array]:
    return lambda values, axes=None, *, keepdims: function.reduce(values, axes and axes[0], keepdims=bool(keepdims))


def _find_largest(values: Array, count: Array) -> tuple[Array, Array]:
    indices = np.argsort(-values)[: count[0]]
    return values[indices], indices


def _scatter_elements(values: Array, indices: Array, updates: Array) -> Array:
    values = values.copy()
    values[indices] = updates
    return values


def _split_vector(values: Array, sizes: Array) -> list[Array]:
    return [values[end - size : end] for size, end in zip(sizes.tolist(), sizes.cumsum().tolist(), strict=True)]


_NUMPY_OPERATORS = SimpleNamespace(
    Abs=abs,
    ArgMax=lambda values, *, axis=0, keepdims: values.argmax(axis),
    Cast=lambda values, *, to: np.asarray(values, np.float32 if to == FLOAT else np.int64),
    Concat=lambda *arrays, axis: np.concatenate(arrays, axis),
    CumSum=np.cumsum,
    Div=lambda dividend, divisor: dividend // divisor,  # ONNX truncates, so neither may be negative
    Exp=np.exp,
    Expand=lambda values, shape: np.tile(values, shape),  # of a scalar, or along axes of length 1
    IsNaN=np.isnan,
    Log=np.log,
    Max=lambda *arrays: reduce(np.maximum, arrays),
    Min=lambda *arrays: reduce(np.minimum, arrays),
    Range=np.arange,
    ReduceMax=_create_reduction(np.maximum),
    ReduceMin=_create_reduction(np.minimum),
    ReduceSum=_create_reduction(np.add),
    Reshape=lambda values, shape: np.asarray(values).reshape(shape),
    Round=np.rint,
    ScatterElements=_scatter_elements,
    Sigmoid=lambda values: (1 + np.tanh(values / 2)) / 2,
    Size=np.size,
    Split=_split_vector,
    TopK=_find_largest,
    Transpose=lambda values, *, perm: values.transpose(perm),
    Where=np.where,
)
NUMPY_DIALECT = Dialect(
    _NUMPY_OPERATORS, lambda function: function, lambda mask: mask.nonzero()[0], len, lambda *values: np.array(values)
)
