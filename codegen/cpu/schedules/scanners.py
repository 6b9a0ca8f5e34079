"""Ways to scan a task's share into its stage, as if nothing came before it."""

from soac.codegen.cpu.lanes import LANE, Vector, lane_value, lanes_from, shift_up
from soac.codegen.cpu.schedules.table import Table
from soac.codegen.cpu.task import Task
from soac.codegen.imp import Exp, Ref, ceil_div
from soac.codegen.kernel.operators import Combine
from soac.codegen.values import Value
from soac.ir.nodes import Apply, Index, Monoid
from soac.ir.traverse import walk
from soac.ir.types import element_of

_DIVISIONS = {"floor_divide", "remainder", "fmod", "gcd", "lcm"}


class Scanner:
    """This one leaves it to scalar code, once the stage is full."""

    restarts = False
    """Whether each vector is scanned from its own start, and not from the share's."""

    def __init__(self, k: Task, combine: Combine, folds: Table, length: int) -> None:
        self.k, self.combine, self.folds = k, combine, folds

    def take(self, vector: Vector, value: Value, begin: Exp) -> Value:
        """What to put on the stage for some elements."""
        return value

    def finish(self, first: Exp, last: Exp) -> Value:
        """The total of the stage's rows in this range."""
        k, total = self.k, self.k.variables(self.folds[first], "total")
        with k.count(first + 1, last, hint="row") as row:
            k.set_all(total, self.combine(total, self.folds[row]))
            k.set_all(self.folds[row], total)
        return total


class Doubling:
    """Scans one vector alone (Hillis and Steele)."""

    def __init__(self, k: Task, combine: Combine) -> None:
        self.k, self.combine = k, combine
        distances = (1 << step for step in range(k.lanes.bit_length() - 1))
        self._reached = {distance: k.let(lanes_from(distance), "reached") for distance in distances}

    def scan(self, vector: Vector, value: Value) -> tuple[Ref, ...]:
        k, running = self.k, self.k.variables(value, "running")
        for distance, reached in self._reached.items():
            earlier = k.lets([shift_up(x, distance) for x in running], "earlier")
            with k.when(vector.mask & reached):
                k.set_all(running, self.combine(earlier, running))
        return running


class _InLanes(Scanner):
    def __init__(self, k: Task, combine: Combine, folds: Table, length: int) -> None:
        super().__init__(k, combine, folds, length)
        self.scan = Doubling(k, combine).scan


class _WithCarry(_InLanes):
    """Goes on from the vector before. A sum then stays small until the one prefix is added, and so loses little."""

    def __init__(self, k: Task, combine: Combine, folds: Table, length: int) -> None:
        super().__init__(k, combine, folds, length)
        # Any varying start will do. It keeps the carry in every lane, from which it need not be broadcast.
        self._carry = k.variables([LANE.to(column.element) for column in folds.columns], "carry")

    def take(self, vector: Vector, value: Value, begin: Exp) -> Value:
        k, running = self.k, self.scan(vector, value)
        with k.when(vector.start > begin), k.when(vector.mask):
            k.set_all(running, self.combine(self._carry, running))
        k.set_all(self._carry, [lane_value(x, vector.count - 1) for x in running])
        return running

    def finish(self, first: Exp, last: Exp) -> Value:
        return self.k.lets([lane_value(x, 0) for x in self._carry], "total")


class _ByVectors(_InLanes):
    """Leaves each vector to itself, and folds their totals pairwise.

    A running product of factors a little below 1 would settle on a subnormal, on which arithmetic is many times slower.
    """

    restarts = True

    def __init__(self, k: Task, combine: Combine, folds: Table, length: int) -> None:
        super().__init__(k, combine, folds, length)
        self._totals = Table.on_stack(k, [x.element for x in folds.columns], length // k.lanes + 2 * k.lanes, "totals")

    def take(self, vector: Vector, value: Value, begin: Exp) -> Value:
        k, running = self.k, self.scan(vector, value)
        k.set_all(self._totals[(vector.start - begin) // k.lanes], [lane_value(x, vector.count - 1) for x in running])
        return running

    def finish(self, first: Exp, last: Exp) -> Value:
        return self._totals.fold(self.k, self.combine, ceil_div(last - first, self.k.lanes))


def scanner_for(op: Monoid) -> type[Scanner]:
    """A scan across lanes applies the operator several times over, which pays only if each is one vector operation."""
    exps = [stm.exp for stm in walk(op.combine.body.stms)]
    applied = [x for x in exps if isinstance(x, Apply)]
    if any(isinstance(x, Index) for x in exps) or any(x.op in _DIVISIONS for x in applied):
        return Scanner
    multiplies = any(x.op == "multiply" and element_of(x.args[0]).kind in "fc" for x in applied)
    return _ByVectors if multiplies else _WithCarry
