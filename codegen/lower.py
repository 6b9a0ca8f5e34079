"""Lower a program to a host plan and Imp kernels."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from soac.codegen.host.env import Host, Stored
from soac.codegen.host.size import Size
from soac.codegen.kernel.base import AnyKernel
from soac.codegen.scalar_code import ScalarCode
from soac.codegen.values import Value, split
from soac.compiler.uses import uses
from soac.ir.builder import Builder, Names
from soac.ir.errors import Location
from soac.ir.nodes import Assert, Body, Hist, If, Map, Program, Reduce, Scan, Scatter, Soac, Stm, Update
from soac.ir.traverse import contains, free_vars
from soac.ir.types import Const, Var, element_of, shape_of
from soac.runtime import plan

H = TypeVar("H", bound=Host)


@dataclass(frozen=True, slots=True)
class Generators(Generic[H]):
    """How one kind of device runs each combinator, given where its results go."""

    map: Callable[[H, Map, Sequence[Stored], Location | None], None]
    reduce: Callable[[H, Reduce, Sequence[Stored], Location | None, Callable[[AnyKernel, Value], None]], None]
    """The last argument is given the total, in the one thread that has it."""
    scan: Callable[[H, Scan, Sequence[Stored], Location | None], None]
    hist: Callable[[H, Hist, Sequence[Stored], Location | None], None]
    scatter: Callable[[H, Scatter, Sequence[Stored], Location | None], None]
    scalars: Callable[[H], AbstractContextManager[AnyKernel]]
    """Opens a kernel of one thread."""
    copies: bool
    """Whether the device copies memory by itself. If not, a map does."""


def lower(
    program: Program, host: H, generators: Generators[H], strided: Collection[int]
) -> tuple[list[plan.Parameter], list[plan.Result]]:
    """Add a program's steps and kernels to an empty plan, and say how it is called."""
    host.values.update({size: host.names.fresh(size.name) for size in program.sizes})
    params = [_receive(host, x, position in strided) for position, x in enumerate(program.params)]
    results = _Lowering(host, generators).body(program.body)
    return params, [plan.Result(x.buffer, x.element, tuple(map(host.term, x.shape))) for x in results]


def _receive(host: Host, x: Var, strided: bool) -> plan.Parameter:
    name, element, shape = host.names.fresh(x.name), element_of(x), shape_of(x)
    if not shape and not strided:
        host.values[x] = name
        return plan.Parameter(name, element, None)
    strides = tuple(host.names.fresh(f"{x.name}_stride") for _ in shape) if strided else None
    host.stored[x] = Stored(name, element, shape, strides, borrowed=True)
    extents = tuple(size.value if isinstance(size, Const) else str(host.values[size]) for size in shape)
    return plan.Parameter(name, element, extents, strides)


class _Lowering(Generic[H]):
    def __init__(self, host: H, generators: Generators[H]) -> None:
        self.host = host
        self.generate = generators
        self.scalars = ScalarCode(host, partial(generators.scalars, host))

    def body(self, body: Body) -> list[Stored]:
        """Plan a body. Its results are dense, and in no argument's memory."""
        last_use = {x: position for position, stm in enumerate(body.stms) for x in free_vars(stm.exp)}
        last_use |= {x: len(body.stms) for x in body.results if isinstance(x, Var)}
        for position, stm in enumerate(body.stms):
            if isinstance(stm.exp, Soac):
                self.scalars.fetch(stm.exp.shape)
                self.scalars.settle(x for x, last in last_use.items() if last > position)
                rest = Body(body.stms[position + 1 :], body.results)
                if isinstance(stm.exp, Reduce) and _is_epilogue(stm, rest):
                    self._reduce_and_finish(stm, stm.exp, rest)
                    break
                self._combinator(stm, stm.exp, _expendable(body, position))
            elif isinstance(stm.exp, If) and (contains([stm], Soac) or any(map(shape_of, stm.targets))):
                self._branch(stm, stm.exp)
            else:
                self.scalars.add(stm)
            self.host.sizes.learn(stm)
        self.scalars.store([x for x in body.results if not shape_of(x)])
        stored = self.host.stored
        return [self._copy(x) if isinstance(x, Var) and stored[x].borrowed else stored[x] for x in body.results]

    def _copy(self, x: Var) -> Stored:
        host, source, dest = self.host, self.host.stored[x], self.host.allocate_for(x)
        if source.strides is None and self.generate.copies:
            host.steps.append(plan.Copy(dest.buffer, source.buffer, (host.count(dest.shape) * dest.element.size).term))
        else:
            builder = Builder(Names([x.name]))
            identity = builder.indexed(len(dest.shape), lambda *index: [builder.index(x, *index)])
            self.generate.map(host, Map(dest.shape, identity), [dest], None)
        return dest

    def _combinator(self, stm: Stm, exp: Soac, expendable: Collection[Var]) -> None:
        host = self.host
        if isinstance(exp, Update):
            results = [host.stored[x] if x in expendable else self._copy(x) for x in exp.dest]
        else:
            results = [host.allocate_for(x) for x in stm.targets]
        match exp:
            case Map():
                self.generate.map(host, exp, results, stm.location)
            case Reduce():
                self.generate.reduce(host, exp, results, stm.location, lambda k, total: None)
            case Scan():
                self.generate.scan(host, exp, results, stm.location)
            case Hist():
                self.generate.hist(host, exp, results, stm.location)
            case Scatter():
                self.generate.scatter(host, exp, results, stm.location)
        host.stored.update(zip(stm.targets, results, strict=True))

    def _reduce_and_finish(self, stm: Stm, exp: Reduce, rest: Body) -> None:
        """The thread that has the total goes on to the body's end, so that a mean is one launch."""
        results = [self.host.allocate_for(x) for x in stm.targets]

        def finish(k: AnyKernel, total: Value) -> None:
            folds = stm.targets[: len(exp.op.neutral)]
            k.scalars |= zip(folds, split(total, [element_of(x) for x in folds]), strict=True)
            self.host.stored.update(zip(stm.targets, results, strict=True))
            for scalar in rest.stms:
                self.scalars.add(scalar)
            self.scalars.store_in(k, [x for x in rest.results if not shape_of(x)])

        self.generate.reduce(self.host, exp, results, stm.location, finish)

    def _branch(self, stm: Stm, exp: If) -> None:
        host = self.host
        self.scalars.fetch([exp.condition, *(size for x in stm.targets for size in shape_of(x))])
        self.scalars.store()
        names = [host.names.fresh(x.name) for x in stm.targets]

        def side(body: Body) -> None:
            results = self.body(body)
            host.steps += (plan.Let(name, x.buffer) for name, x in zip(names, results, strict=True))

        host.branch(Size(host.term(exp.condition)), partial(side, exp.then), partial(side, exp.otherwise))
        host.stored.update(
            {x: Stored(name, element_of(x), shape_of(x)) for x, name in zip(stm.targets, names, strict=True)}
        )


def _is_epilogue(reduce: Stm, rest: Body) -> bool:
    """Whether what follows is scalar code that cannot fail, and reads no array that other groups are still writing."""
    arrays = {use.array for use in uses(rest.stms)}
    scalars = not any(shape_of(x) for stm in rest.stms for x in stm.targets)
    return scalars and not contains(rest.stms, Soac, Assert) and arrays.isdisjoint(reduce.targets)


def _expendable(body: Body, position: int) -> list[Var]:
    """The destinations that an update may overwrite: made by a combinator here, and read only by earlier combinators.

    A scalar read does not qualify, as it is deferred.
    """
    exp, earlier = body.stms[position].exp, body.stms[:position]
    if not isinstance(exp, Update):
        return []
    made = {x for stm in earlier if isinstance(stm.exp, Soac) for x in stm.targets}
    pinned = {use.array for use in uses(earlier) if use.consumer is None}
    later = [use.array for use in uses(body.stms[position:], body.results)]
    return [x for x in exp.dest if x in made and x not in pinned and later.count(x) == 1]
