"""Find the reads by which each lane would walk a row of its own, when lanes lie along one axis of a map."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import reduce

from soac.codegen.host.env import Host
from soac.codegen.host.motion import Motion
from soac.codegen.host.size import Size
from soac.codegen.host.work import total, volume
from soac.codegen.kernel.scratch import known_count
from soac.compiler.cost import cost
from soac.ir.nodes import Apply, Cast, Index, Lambda, Loop, Map, Soac, Stm
from soac.ir.traverse import contains, free_vars, indices, lambdas, operands, walk
from soac.ir.types import Atom, Const, Var, const, shape_of

_ZERO, _ONE = const(0), Size(1)
_MOST_FIELDS = 16


@dataclass(frozen=True, slots=True)
class Row:
    """A part of one of the host's arrays."""

    array: Var
    axis: int
    """The axis whose index is one more in each lane."""
    indices: tuple[Atom | None, ...]
    """They are known before the body runs, but for the `None` along each axis that the body walks."""

    @property
    def walked(self) -> list[int]:
        return [axis for axis, x in enumerate(self.indices) if x is None]

    @property
    def shape(self) -> list[Atom]:
        return [shape_of(self.array)[axis] for axis in self.walked]


class RowsRead:
    def __init__(self, host: Host, function: Lambda, axis: int) -> None:
        stms = function.body.stms
        self._host, self.motion = host, Motion(host, stms, function.params[axis])
        self.early: list[Stm] = []
        """The arithmetic that needs only the map's index. It cannot fail, so it may run before all else."""
        self._known = {*function.params, *free_vars(Map((), function))}
        self._counted: set[Atom] = set()
        """What is computed from the counters of the loops inside."""
        self._ranges: dict[Atom, tuple[Atom, Atom]] = {}
        self.rows: dict[Row, list[Index]] = defaultdict(list)
        self.columns: dict[Index, int] = {}
        """The reads that are consecutive from lane to lane already, and the last axis that each walks."""
        reads = [stm.exp for stm in walk(stms) if isinstance(stm.exp, Index)]
        named = Counter(array for array, last in {(x.array, x.indices[-1]) for x in reads} if _is_small(last))
        self._records = {array for array, count in named.items() if count > 1}
        """The arrays whose rows are read field by field. That counts as walking them."""
        for stm in walk(stms):
            self._learn(stm)
            if isinstance(stm.exp, Index) and stm.exp.array in host.stored:
                self._read(stm.exp)
        staged = {read for reads in self.rows.values() for read in reads}
        plain = [stm for stm in stms if not any(contains(x.body.stms, Soac, Loop) for x in lambdas(stm.exp))]
        by_price = walk(sorted(plain, key=lambda stm: -cost([stm])))
        self.pacer = next((x for stm in by_price if isinstance(x := stm.exp, Index) and x in staged), None)
        """A read of a row in the dearest of the loops that go over it once."""

    def range_of(self, x: Atom) -> tuple[Atom, Atom] | None:
        """The least value of an index and how many it takes, if both are known early."""
        return (x, const(1)) if isinstance(x, Const) else self._ranges.get(x)

    def room(self, row: Row) -> Size:
        """How many of a row's first elements hold all that is read of it."""
        whole, ends = volume(self._host, row.shape), []
        for read in self.rows[row]:
            span = self.range_of(read.indices[row.walked[0]])
            if len(row.walked) > 1 or not span or known_count(self._host, span) is None:
                return whole
            ends.append(total(volume(self._host, [x]) for x in span))
        return reduce(Size.at_least, dict.fromkeys(ends)).at_most(whole)

    def _is_early(self, *xs: Atom) -> bool:
        return all(isinstance(x, Const) or x in self._known for x in xs)

    def _is_fixed(self, x: Atom) -> bool:
        return self._is_early(x) and not self.motion.moves(x)

    def _learn(self, stm: Stm) -> None:
        match exp := stm.exp:
            case Apply() | Cast() if self._is_early(*operands(exp)):
                self._known.update(stm.targets)
                self.early.append(stm)
            case Apply() | Cast() if all(x in self._counted or self._is_early(x) for x in operands(exp)):
                self._counted.update(stm.targets)
                if isinstance(exp, Apply) and exp.op == "add":
                    for counter, offset in exp.args, exp.args[::-1]:
                        if (found := self.range_of(counter)) and found[0] == _ZERO and self._is_fixed(offset):
                            self._ranges[stm.targets[0]] = offset, found[1]
            case Loop(count, _, body):
                self._count(body.params[0], count)
            case Soac(shape):
                for index in indices(exp):
                    for counter, count in zip(index, shape, strict=True):
                        self._count(counter, count)

    def _count(self, counter: Var, count: Atom) -> None:
        self._counted.add(counter)
        if self._is_fixed(count):
            self._ranges[counter] = _ZERO, count

    def _read(self, read: Index) -> None:
        moving = [axis for axis, x in enumerate(read.indices) if self.motion.moves(x)]
        walked = [axis for axis, x in enumerate(read.indices) if not self._is_early(x)]
        counted = self._counted.issuperset(read.indices[axis] for axis in walked)
        walked += [len(read.indices) - 1] * (read.array in self._records and _is_small(read.indices[-1]))
        if not (counted and walked and len(moving) == 1):
            return
        if moving[0] in walked or self.motion.slope(read.indices[moving[0]]) != _ONE:
            return
        if self.motion.stride(read) == _ONE:
            self.columns[read] = walked[-1]
        else:
            pattern = tuple(None if axis in walked else x for axis, x in enumerate(read.indices))
            self.rows[Row(read.array, moving[0], pattern)].append(read)


def _is_small(index: Atom) -> bool:
    return isinstance(index, Const) and 0 <= index.value < _MOST_FIELDS
