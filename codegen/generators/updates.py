"""Go through the updates of a histogram or an accumulator. A histogram is an accumulator whose body gives once."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from soac.codegen.generators.sweep import each_piece, sweep
from soac.codegen.generators.tiling import Tiling, streaming_tiling
from soac.codegen.host.env import HostEnv
from soac.codegen.host.size import Size
from soac.codegen.host.updates import gives_rows
from soac.codegen.imp import Exp, lit
from soac.codegen.kernel.builder import Kernel
from soac.codegen.kernel.elements import Elements
from soac.codegen.kernel.loops import kernel_loop, unflatten
from soac.codegen.kernel.thread import Thread, neutral, operator
from soac.codegen.values import Value
from soac.ir.nodes import Accumulate, Hist, Monoid


@dataclass(frozen=True, slots=True)
class Updates:
    exp: Hist | Accumulate
    count: Size
    """Of elements."""
    elements: Elements
    tiling: Tiling

    @staticmethod
    def of(host: HostEnv, exp: Hist | Accumulate, threads: int) -> Updates:
        elements = Elements.of(host, exp.body, exp.shape)
        tiling = streaming_tiling(host, elements, [], threads)
        if isinstance(exp, Accumulate):
            tiling = replace(tiling, run=1, runs=1)
        elif gives_rows(exp):
            # Neighbouring lanes then update neighbouring bins: one sector, or different banks.
            tiling = replace(tiling, run=1, runs=tiling.items)
        return Updates(exp, host.count(exp.shape), elements, tiling)

    def each(self, k: Kernel, take: Callable[[Exp, Value, Value], None]) -> None:
        """Call `take(element, index, value)` for each update of this thread's share of the elements."""
        exp, rank = self.exp, self.exp.rank
        if isinstance(exp, Accumulate):
            with kernel_loop(k, k.size(self.count, "count"), "element") as element:
                run_element(k, exp, element, lambda index, value: take(element, index, value))
            return
        with each_piece(k, self.tiling, k.size(self.count, "count")) as piece:
            into = [None] * len(self.elements.result_types)
            sweep(k, self.tiling, piece, self.elements, into, consume=lambda at, xs: take(at, xs[:rank], xs[rank:]))


def run_element(k: Kernel, exp: Accumulate, element: Exp, give: Callable[[Value, Value], None]) -> None:
    index = unflatten(k, element, [Size(k.host.term(x)) for x in exp.shape])
    with k.checking(exp.body.body.stms) as checks, (thread := Thread(k, checks)).giving(give):
        thread.call(exp.body, [(i,) for i in index])


@contextmanager
def gathering(k: Kernel, op: Monoid, update: Callable[[Exp, Value], None]) -> Iterator[Callable[[Exp, Value], None]]:
    """An update that first combines each stretch of a thread's values for one bin."""
    last, held = k.variable(lit(-1), "last_bin"), k.variables(neutral(k, op), "held")

    def flush() -> None:
        with k.when(last >= 0):
            update(last, held)

    def hold(bin: Exp, value: Value) -> None:
        with k.when(bin.eq(last)):
            k.set_all(held, operator(k, op)(held, value))
        with k.otherwise():
            flush()
            k.set_all((last, *held), (bin, *value))

    yield hold
    flush()
