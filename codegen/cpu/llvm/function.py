"""The statements of one Imp function, with masks for the branches and loops in which lanes part ways."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeAlias

from soac.codegen import imp
from soac.codegen.cpu.llvm import memory
from soac.codegen.cpu.llvm.extremes import Extreme
from soac.codegen.cpu.llvm.operations import RULES
from soac.codegen.cpu.llvm.values import Cell, Value, Writer, constant, scalar_type
from soac.codegen.cpu.llvm.variance import Variance, is_break
from soac.codegen.imp import Exp, Memory
from soac.codegen.tidy import statements
from soac.ir.types import BOOL, I64, U8, Scalar
from soac.runtime.cpu.state import ALIGNMENT, SERVICE_PREFIX, SERVICES

Outside: TypeAlias = Callable[[Writer, imp.Op, list[Value]], Value]
"""Translates an operation that needs another function of the module."""

_UNGUARDED = 12
"""The most operations in the side of a branch that are cheaper to do than to skip."""
_UNROLLED = 512
_GUARDED = {"quotient", "rest", "divide", "sqrt"}
"""These may trap, or wait for the divider."""


class Body:
    """`given` are the values of the parameters, and `pointers` the addresses of their memories."""

    def __init__(
        self, w: Writer, variance: Variance, outside: Outside, given: Mapping[str, Value], pointers: Mapping[str, str]
    ) -> None:
        self.w, self._variance, self._outside = w, variance, outside
        self._values, self._pointers = dict(given), dict(pointers)
        self._cells: dict[str, tuple[Cell, Value | None]] = {}
        """Each mutable variable, and the mask under which it was first assigned."""
        self._exits: list[str] = []

    def block(self, block: imp.Block) -> None:
        for stm in block:
            self._statement(stm)

    def exp(self, x: Exp) -> Value:
        w = self.w
        match x:
            case imp.Lit(value, type):
                return constant(value, type)
            case imp.Ref(name, mutable=mutable):
                return self._cells[name][0].get(w) if mutable else self._values[name]
            case imp.Load(source, index, type):
                return memory.load(w, self._pointers[source.name], type, self.exp(index))
            case imp.Op("address", (Memory(name),)):
                return w.value(f"ptrtoint ptr {self._pointers[name]} to i64", I64)
            case imp.Op("select", (imp.Op("rarely", (Exp() as condition,)), Exp() as then, Exp() as otherwise)):
                return self._seldom(*map(self.exp, (condition, then, otherwise)))
        if (extreme := Extreme.of(w, x)) and self._variance.varies(x):
            return extreme.emit(w, self.exp(extreme.a), self.exp(extreme.b))
        assert isinstance(x, imp.Op)
        if isinstance(x, imp.Effect):
            return self._effect(x.name, x.args, x.type)
        operands = self._operands(x.args)
        return RULES[x.name](w, x.type, *operands) if x.name in RULES else self._outside(w, x, operands)

    def _seldom(self, condition: Value, then: Value, otherwise: Value) -> Value:
        """Among scalars, a branch."""
        w = self.w
        if not (condition.uniform and then.uniform and otherwise.uniform):
            return w.select(condition, then, otherwise)
        result = Cell.holding(w, otherwise)
        with w.only_if(RULES["rarely"](w, BOOL, condition)):
            result.put(w, then)
            w.do('call void asm sideeffect "", ""() memory(none)')  # Or LLVM would make it a select again.
        return result.get(w)

    def _operands(self, args: tuple[Exp | Memory, ...]) -> list[Value]:
        return [self.exp(x) for x in args if isinstance(x, Exp)]

    def _effect(self, name: str, args: tuple[Exp | Memory, ...], type: Scalar = I64) -> Value:
        w, operands = self.w, self._operands(args)
        if name in SERVICES:
            return Value(w.call(SERVICE_PREFIX + name, "i64", "i64 %call", *map(w.typed, operands)), type)
        if name == "copy_block":
            return self._outside(w, imp.Op(name, args, type), operands)
        if name == "finish_streaming":
            # Streaming stores are the only ones that x86 may hold back past a later release.
            if w.processor.is_x86:
                w.call("llvm.x86.sse.sfence", "void")
            return constant(0)
        (array, *_), (index, *rest) = args, operands
        assert isinstance(array, Memory)
        base = self._pointers[array.name]
        if name == "store_streaming":
            memory.store(w, base, index, rest[0], streaming=True)
            return constant(0)
        pointer = memory.element_pointer(w, base, array.element, index)
        if name == "prefetch":
            w.call("llvm.prefetch.p0", "void", pointer, f"i32 {rest[0].known}", "i32 3", "i32 1")
            return constant(0)
        if name == "atomic_release":
            w.do(f"store atomic {w.typed(rest[0])}, {pointer} release, align {array.element.size}")
            return constant(0)
        if name == "atomic_add":
            return w.value(f"atomicrmw add {pointer}, {w.typed(rest[0])} monotonic", array.element)
        assert name == "atomic_cas", name
        outcome = w.let(f"cmpxchg {pointer}, {w.typed(rest[0])}, {w.typed(rest[1])} seq_cst seq_cst")
        return w.value(f"extractvalue {{{scalar_type(type)}, i1}} {outcome}, 0", type)

    def _statement(self, stm: imp.Stm) -> None:
        w = self.w
        match stm:
            case imp.Assign(imp.Ref() as target, value):
                self._assign(target, self.exp(value))
            case imp.Assign(imp.Load(array, index), value):
                memory.store(w, self._pointers[array.name], self.exp(index), self.exp(value))
            case imp.Do(name, args):
                self._effect(name, args)
            case imp.Declare(array, address, dynamic=True):
                self._pointers[array.name] = w.let(f"inttoptr {w.typed(self.exp(address))} to ptr")
            case imp.Declare(array, imp.Lit(extent)):
                element = scalar_type(U8 if array.element is BOOL else array.element)
                self._pointers[array.name] = w.slot(f"[{extent} x {element}]", ALIGNMENT)
            case imp.If() if self._variance.varies(stm.condition):
                self._masks(stm)
            case imp.If():
                self._branch(stm)
            case imp.For(counter, imp.Lit(int(start)), imp.Lit(int(stop)), _, body, True) if _is_short(
                stm, stop - start
            ):
                for number in range(start, stop):
                    self._values[counter.name] = constant(number)
                    self.block(body)
            case imp.For():
                self._count(stm)
            case imp.Loop():
                self._loop(stm)
            case imp.Leave(keyword):
                w.leave("ret i64 0" if keyword == "return" else f"br label %{self._exits[-1]}")
            case imp.Comment(text):
                w.do("; " + text.encode("ascii", "replace").decode().replace("\n", " ").replace("\r", " "))

    def _assign(self, target: imp.Ref, x: Value) -> None:
        w = self.w
        if not target.mutable:
            self._values[target.name] = x
            return
        if target.name not in self._cells:
            self._cells[target.name] = Cell.new(w, target.type, target.name in self._variance.varying), w.mask
        cell, declared = self._cells[target.name]
        cell.put(w, w.select(w.mask, x, cell.get(w)) if cell.vector and w.mask and w.mask != declared else x)

    def _branch(self, stm: imp.If) -> None:
        then, otherwise = self.w.sides(self.exp(stm.condition))
        with then:
            self.block(stm.then)
        with otherwise:
            self.block(stm.otherwise)

    def _masks(self, stm: imp.If) -> None:
        w, condition = self.w, self.exp(stm.condition)
        assert not is_break(stm), "only a loop's own statements may break from it in some lanes"
        for holds, side in (condition, stm.then), (RULES["not"](w, BOOL, condition), stm.otherwise):
            if side:
                mask = w.active(holds)
                with w.only_if(constant(True, BOOL) if _is_harmless(side) else w.any(mask)), w.masked(mask):
                    self.block(side)

    def _count(self, stm: imp.For) -> None:
        w = self.w
        start, stop, step = self._operands((stm.start, stm.stop, stm.step))
        counter = Cell.holding(w, w.widen(start) if stm.counter.name in self._variance.varying else start)
        with self._repeating(stm) as stay_if:
            self._values[stm.counter.name] = now = counter.get(w)
            stay_if(w.binary("icmp slt", now, stop, BOOL))
            self._steps(stm.body, stay_if)
            counter.put(w, w.binary("add nsw", now, step))

    def _loop(self, loop: imp.Loop) -> None:
        with self._repeating(loop) as stay_if:
            self._steps(loop.body, stay_if)

    def _steps(self, body: imp.Block, stay_if: Callable[[Value], None]) -> None:
        for stm in body:
            if isinstance(stm, imp.If) and is_break(stm) and self._variance.varies(stm.condition):
                stay_if(RULES["not"](self.w, BOOL, self.exp(stm.condition)))
            else:
                self._statement(stm)

    @contextmanager
    def _repeating(self, loop: imp.For | imp.Loop) -> Iterator[Callable[[Value], None]]:
        """Gives the way to drop the lanes in which a condition fails. The loop ends when none is left."""
        w = self.w
        staying = Cell.holding(w, w.active()) if self._variance.diverges(loop) else None
        w.enter(head := w.fresh())
        self._exits.append(end := w.fresh())

        def stay_if(condition: Value) -> None:
            if staying and not condition.uniform:
                w.mask = w.active(condition)
                staying.put(w, w.mask)
                condition = w.any(w.mask)
            w.leave_if(condition.text, end, holds=False)

        with w.masked(staying.get(w) if staying else w.mask):
            yield stay_if
        self._exits.pop()
        w.leave(f"br label %{head}")
        w.enter(end)


def _is_short(loop: imp.For, steps: int) -> bool:
    """Whether it may be spelled out, step by step."""
    stms = list(statements(loop.body))
    return imp.Leave("break") not in stms and len(stms) * steps <= _UNROLLED


def _is_harmless(side: imp.Block) -> bool:
    """Whether some statements are cheap, and safe to run with no lane active."""
    operations = 0
    for stm in side:
        if isinstance(stm, imp.Assign):
            parts = [*imp.nodes(stm.target), *imp.nodes(stm.value)]
            names = [x.name for x in parts if isinstance(x, imp.Op)]
            if any(isinstance(x, Memory) for x in parts) or any(x in _GUARDED or x not in RULES for x in names):
                return False
            operations += len(names)
        elif not isinstance(stm, imp.Comment):
            return False
    return operations <= _UNGUARDED
