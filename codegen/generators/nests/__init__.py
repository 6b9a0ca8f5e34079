"""Kernels for a map with combinators in it, and the choice among them."""

from collections.abc import Sequence
from functools import partial

from soac.codegen.generators.nests.rows import Grain, combinators, is_regular, is_serial
from soac.codegen.generators.nests.teams import Teams
from soac.codegen.generators.nests.thread import generate_threads
from soac.codegen.generators.nests.tiled import tiled
from soac.codegen.host.env import HostEnv, Stored
from soac.codegen.host.nests import Nest
from soac.codegen.host.size import Size
from soac.codegen.host.versions import ALWAYS, Version, choose, threshold
from soac.ir.errors import Location
from soac.ir.nodes import Map, Soac
from soac.ir.traverse import contains
from soac.ir.types import shape_of


def generate_nest(host: HostEnv, exp: Map, results: Sequence[Stored], location: Location | None) -> None:
    nest, grain = Nest(host, exp, results, location), Grain.of(host, exp)
    many = Size(threshold(host, "enough_threads", 1 << 16)) <= nest.rows
    threads = partial(generate_threads, host, exp, results, location)
    if not is_regular(host, exp) or not combinators(exp):
        choose(host, [*nest.flattened(~many), Version("thread", threads)])
        return

    teams = Teams(host, nest, grain)
    # Maps inside maps have parallelism at a depth that no team reaches.
    deep = any(isinstance(x, Map) and contains(x.body.body.stms, Soac) for x in combinators(exp))
    heavy = Size(deep) & (nest.width * threshold(host, "element_work", 64) <= nest.work)
    apart = nest.flattened(ALWAYS)
    shallow = ~heavy if apart else ALWAYS

    # A thread is best alone if there is nothing to share, or if it neither starves the device nor wastes sectors.
    few = threshold(host, "thread_width", 4)
    tiny = Size(nest.width.known is not None and nest.width.known <= few)
    coalesced = Size(not any(map(shape_of, exp.body.body.results))) & ~grain.along & ~teams.columns
    alone = Size(is_serial(exp)) | (tiny & shallow) | (coalesced & (many | (nest.width <= few)) & shallow)

    versions = [
        *tiled(host, nest),
        Version("thread", threads, alone),
        *teams.groups(),
        teams.team(shallow),
        teams.group(shallow),
    ]
    choose(host, versions if teams.fold else [*versions, *(apart or [Version("thread", threads)])])
