"""Sort a few vectors of unsigned integers, in registers.

Elements are numbered by their place in the result, and at first the low bits of that number pick the vector. So each
lane is sorted by itself, with no shuffle, and then lanes are merged by Batcher's bitonic network.

A step compares the elements whose numbers differ in some bits. It takes only whole vectors if the highest of those bits
picks the vector. If it does not, it trades roles with the bit that is needed latest, at one shuffle for each vector.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from soac.codegen.cpu.lanes import pick
from soac.codegen.cpu.task import Task
from soac.codegen.imp import Exp, larger, smaller


@dataclass(frozen=True, slots=True)
class _Held:
    vector: Exp
    numbers: list[int]


def sort_vectors(k: Task, vectors: Sequence[Exp]) -> list[Exp]:
    """There are 2, 4, 8 or 16 of them. The result rises along the lanes of the first, then of the second, and so on."""
    count, rows, total = len(vectors), list(vectors), len(vectors) * k.lanes
    for a, b in _odd_even_merge_sort(count):
        rows[a], rows[b] = _ordered(k, rows[a], rows[b])
    held = [_Held(x, list(range(j, total, count))) for j, x in enumerate(rows)]
    across, finally_across = count - 1, total - k.lanes
    masks = [mask for size in _bits(2 * total - 2 * count) for mask in (size - 1, *_bits(size // 2 - 1)[::-1])]
    needs = [*(_bits(mask)[-1] for mask in masks), *_bits(finally_across)]

    for step, mask in enumerate(masks):
        bit, later = needs[step], needs[step:]
        if not across & bit:
            across ^= bit | max(_bits(across), key=lambda x: [*later, x].index(x))
        compared: list[_Held] = []
        for lows in _groups(total, across):
            if not lows[0] & bit:
                lows = next((x.numbers for x in held if set(x.numbers) == set(lows)), lows)
                highs = [number ^ mask for number in lows]
                compared += map(_Held, _ordered(k, _fetch(k, held, lows), _fetch(k, held, highs)), (lows, highs))
        held = compared

    for old, new in zip(_bits(across & ~finally_across), _bits(finally_across & ~across), strict=True):
        across ^= old | new
        held = [_Held(_fetch(k, held, numbers), numbers) for numbers in _groups(total, across)]
    return [_fetch(k, held, numbers) for numbers in _groups(total, across)]


def _ordered(k: Task, a: Exp, b: Exp) -> tuple[Exp, Exp]:
    """With three-way logic the larger is one instruction too, and one that more of the core's ports can run."""
    low = k.let(smaller(a, b), "low")
    return low, k.let(a ^ b ^ low if k.host.processor.has("avx512f") else larger(a, b), "high")


def _fetch(k: Task, held: Sequence[_Held], numbers: list[int]) -> Exp:
    """A vector of these elements, which lie in one vector or two."""
    first, *others = (x for x in held if not set(x.numbers).isdisjoint(numbers))
    (second,) = others or [first]
    if first.numbers == numbers:
        return first.vector
    return k.let(pick(first.vector, second.vector, [(first.numbers + second.numbers).index(x) for x in numbers]))


def _groups(total: int, across: int) -> list[list[int]]:
    """The numbers in each vector, when these bits pick it."""
    lanes = [x for x in range(total) if not x & across]
    return [[base | x for x in lanes] for base in range(total) if not base & ~across]


def _bits(mask: int) -> list[int]:
    return [1 << j for j in range(mask.bit_length()) if mask >> j & 1]


def _odd_even_merge_sort(count: int) -> Iterator[tuple[int, int]]:
    for half in _bits(count - 1):
        for gap in _bits(2 * half - 1)[::-1]:
            for a in range(count - gap):
                if a // (2 * half) == (a + gap) // (2 * half) and bool(a & gap) == (gap < half):
                    yield a, a + gap
