"""The checks on arguments that the combinators share, which are the same on every device."""

from collections.abc import Callable, Sequence

from soac import trees
from soac.combinators.backend import Backend, Fields, Value
from soac.ir.spans import SIZE
from soac.ir.types import I64
from soac.tracing.locations import located, refusal
from soac.tracing.values import describe, is_numeric, is_weak, promoted, require


def rank(x: Value) -> int:
    return 0 if is_weak(x) else int(x.ndim)


def shape(x: Value) -> Fields:
    return tuple(x.shape) if rank(x) else ()


def check_callable(function: object, usage: str) -> None:
    if not callable(function):
        raise located(TypeError, f"{describe(function)} is not callable", f"the call is {usage}")


def check_integer(value: Value, what: str) -> None:
    if not is_numeric(value) or rank(value) or promoted(value).kind not in "iu":
        raise located(TypeError, f"{what} must be an integer, not {describe(value)}")


def size(backend: Backend, value: Value, what: str) -> Value:
    check_integer(value, what)
    require(value >= 0, ValueError, f"{what} cannot be negative, but is {{}}", value)
    return backend.value(value)


def arrays_in(backend: Backend, tree: object, what: str, *, scalars: bool = False) -> list[Value]:
    """The leaves of an array of tuples."""
    found = trees.leaves(tree)
    if not found or not all(is_numeric(x) or hasattr(x, "dtype") for x in found):
        raise refusal(f"{what} must be an array or a tuple of arrays, not {describe(tree)}")
    arrays = list(map(backend.value, found))
    if not scalars and not all(map(rank, arrays)):
        raise refusal(f"{what} must be an array or a tuple of arrays, not {describe(tree)}", "convert with np.asarray")
    return arrays


def common_length(arrays: Fields) -> Value:
    first, *others = (x.shape[0] for x in arrays if rank(x))
    for other in others:
        require(first == other, ValueError, "the arrays must have one length, but have {} and {}", first, other)
    return first


def elements_at(backend: Backend, xs: Sequence[object], what: str) -> tuple[Value, Callable[[Value], Fields]]:
    """The one length of some arrays of tuples, and a function from an index to the element of each."""
    arrays = [array for x in xs or [()] for array in arrays_in(backend, x, what)]

    def at(i: Value) -> Fields:
        return trees.children(trees.with_leaves(xs, [backend.element(x, i) for x in arrays])) or ()

    return common_length(arrays), at


def check_shape(found: Fields, wanted: Fields, message: str) -> None:
    """Of two shapes of one rank. The message has a place for a size of each."""
    for a, b in zip(found, wanted, strict=True):
        require(a == b, ValueError, message, a, b)


def check_segment(low: Value, high: Value, n: Value) -> None:
    require(low >= 0, ValueError, "an offset cannot be negative, but is {}", low)
    require(low <= high, ValueError, "the offsets cannot decrease, but go from {} to {}", low, high)
    require(high <= n, ValueError, "the offset {} overruns an array of length {}", high, n)


def check_total(total: Value) -> None:
    require(total <= SIZE.high, OverflowError, f"the sizes add up to more than {SIZE.high}, which no array can hold")


def vector(backend: Backend, value: object, what: str) -> Value:
    if trees.children(value) is not None or getattr(value, "ndim", 0) != 1:
        raise refusal(f"{what} must be a 1-d array, not {describe(value)}")
    return backend.value(value)


def index_arrays(backend: Backend, idx: object) -> list[Value]:
    arrays = arrays_in(backend, idx, "idx")
    if any(x.ndim != 1 for x in arrays):
        help = "flatten it outside the function, with idx.ravel(); for a destination of several axes, give a tuple"
        raise refusal(f"idx must hold 1-d arrays, not {describe(idx)}", help)
    if any(x.dtype.kind not in "iu" for x in arrays):
        raise refusal(f"idx must hold integers, not {describe(idx)}", "convert with idx.astype(np.int64)")
    return [backend.cast(x, I64) for x in arrays]
