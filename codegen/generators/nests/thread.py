"""A thread for each row, which runs the combinators in it as plain loops."""

from collections.abc import Sequence

from soac.codegen.host.env import HostEnv, Stored
from soac.codegen.host.size import Size
from soac.codegen.kernel.builder import KernelAttrs, kernel
from soac.codegen.kernel.loops import kernel_loop, unflatten
from soac.codegen.kernel.places import Place
from soac.codegen.kernel.scratch import room_to_grow
from soac.codegen.kernel.thread import Thread
from soac.ir.errors import Location
from soac.ir.nodes import Map


def generate_threads(host: HostEnv, exp: Map, results: Sequence[Stored], location: Location | None) -> None:
    rows = host.count(exp.shape)
    with (
        room_to_grow(host),
        kernel(host, "nest_thread", KernelAttrs.default(rows), "Run each row in one thread.", location) as k,
        k.checking(exp.body.body.stms) as checks,
        kernel_loop(k, k.size(rows, "rows"), "row") as row,
    ):
        thread, index = Thread(k, checks), unflatten(k, row, [Size(host.term(x)) for x in exp.shape])
        thread.fill(exp.body, [(i,) for i in index], [thread.row(Place.of(k, x), row, len(index)) for x in results])
