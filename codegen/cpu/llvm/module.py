"""A program's functions as one LLVM module.

Kernels and the host's code are all `f(call, words, task, worker)`. Each parameter is in the low bytes of a word.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from soac.codegen import imp
from soac.codegen.code import Code
from soac.codegen.cpu import maths
from soac.codegen.cpu.llvm import memory, operations
from soac.codegen.cpu.llvm.function import Body
from soac.codegen.cpu.llvm.values import Value, Writer, constant
from soac.codegen.cpu.llvm.variance import Variance
from soac.codegen.tidy import folded
from soac.ir.types import F64, I64, Scalar
from soac.runtime.native.code import Processor

_MOST_INLINED = 32
"""With more calls of math functions than this, they stay calls, so that compile time stays in proportion."""
_PARAMETERS = "i64 %call, ptr %words, i64 %task, i64 %worker"
_ATTRIBUTES = 'nounwind "probe-stack"="inline-asm"'
_HALF_WIDTH = '"prefer-vector-width"="256" "min-legal-vector-width"="0"'
"""On many processors, a few 512-bit instructions slow all the scalar ones around them by a quarter."""


@dataclass(frozen=True, slots=True)
class _Math:
    """A math function at one type, and at one width or on scalars."""

    name: str
    operands: tuple[Scalar, ...]
    result: Scalar
    lanes: int

    @property
    def symbol(self) -> str:
        return f"{self.name}.{self.operands[0]}.x{self.lanes}"


def module_text(processor: Processor, main: imp.Function, kernels: Mapping[int, imp.Function]) -> str:
    """`main` is the only function that is seen from outside. To it, a kernel that is not here has the address 0."""
    return _Module(processor, kernels).text(main)


def routine_text(processor: Processor, function: imp.Function) -> str:
    """A module of one function that kernels call, whose parameters are all `i64`."""
    return _Module(processor, {}).routine(function)


class _Module:
    def __init__(self, processor: Processor, kernels: Mapping[int, imp.Function]) -> None:
        self._processor, self._kernels = processor, kernels
        self._declarations: dict[str, str] = {}
        self._calls: Counter[_Math] = Counter()

    def text(self, main: imp.Function) -> str:
        parts = [self._function(f'internal i64 @"kernel.{x.name}"', x) for x in self._kernels.values()]
        parts.append(self._function("i64 @main", main))
        attribute = "alwaysinline" if self._calls.total() <= _MOST_INLINED else "noinline"
        defined: set[_Math] = set()
        while missing := [x for x in self._calls if x not in defined]:
            defined.update(missing)
            parts += (self._math(x, attribute) for x in missing)
        return "\n\n".join([*parts, "\n".join(self._declarations.values())]) + "\n"

    def _function(self, name: str, function: imp.Function) -> str:
        w = Writer(self._processor, function.group_size, full_width=not function.mostly_scalar)
        # This has the frame made at once. If LLVM puts that off, its probes of a large frame overwrite a live `r11`.
        w.do(f"store volatile i8 0, ptr {w.slot('i8')}")
        given, pointers, promised = {}, {}, {}
        for position, x in enumerate(function.params):
            word = w.let(f"getelementptr i64, ptr %words, i64 {position}")
            if x.name in function.unaliased:
                pointers[x.name] = promised[position] = f"%memory{position}"
            elif isinstance(x, imp.Memory):
                pointers[x.name] = w.let(f"load ptr, ptr {word}")
            else:
                given[x.name] = memory.load(w, word, x.type, constant(0))
        calls, block = self._calls.total(), folded(function.body)
        Body(w, Variance(block), partial(self._outside, None), given, pointers).block(block)
        attributes = _ATTRIBUTES
        # A math function that is not inlined would expect its operands in full registers.
        if function.mostly_scalar and calls == self._calls.total():
            attributes += f" {_HALF_WIDTH}"
        if function.hasty:
            attributes += " noinline optnone"
        header = f"; {function.summary}\ndefine {name}({_PARAMETERS}) {attributes}"
        if not promised:
            return self._define(header, w, "ret i64 0")

        # Only of a parameter can LLVM be told that it has no alias.
        inner = f'i64 @"body.{function.name}"({_PARAMETERS}{"".join(f", ptr noalias {x}" for x in promised.values())})'
        entry = Writer(self._processor, 1)
        for position, pointer in promised.items():
            entry.do(f"{pointer} = load ptr, ptr {entry.let(f'getelementptr i64, ptr %words, i64 {position}')}")
        entry.let(f"call {inner}")
        body = self._define(f"define internal {inner} noinline {attributes}", w, "ret i64 0")
        return "\n\n".join([self._define(header, entry, "ret i64 0"), body])

    def routine(self, function: imp.Function) -> str:
        w = Writer(self._processor, function.group_size)
        given = {x.name: Value(f"%{x.name}", I64) for x in function.params}
        Body(w, Variance(function.body), partial(self._outside, None), given, {}).block(function.body)
        signature = f"i64 @{function.name}({', '.join(map(w.typed, given.values()))})"
        text = self._define(f"; {function.summary}\ndefine {signature} nounwind", w, "ret i64 0")
        return "\n".join([text, *self._declarations.values()]) + "\n"

    def _math(self, function: _Math, attribute: str) -> str:
        code, vector = Code(), function.lanes > 1
        params = [imp.Ref(code.names.fresh("x"), type) for type in function.operands]
        result = code.let(maths.RULES[function.name](code, *params))
        w = Writer(self._processor, function.lanes)
        given = {x.name: Value(f"%{x.name}", x.type, vector) for x in params}
        variance = Variance(tuple(code.stms), given if vector else ())
        body = Body(w, variance, partial(self._outside, function), given, {})
        body.block(tuple(code.stms))
        signature = f"{w.type(function.result, vector)} @{function.symbol}({', '.join(map(w.typed, given.values()))})"
        value = w.widen(body.exp(result)) if vector else body.exp(result)
        return self._define(f"define internal {signature} nounwind {attribute}", w, f"ret {w.typed(value)}")

    def _define(self, header: str, w: Writer, last: str) -> str:
        self._declarations |= w.declarations
        return "\n".join([header + " {", *w.slots, *w.lines, last, "}"])

    def _outside(self, within: _Math | None, w: Writer, x: imp.Op, operands: list[Value]) -> Value:
        if x.name in ("task", "worker"):
            return Value(f"%{x.name}", I64)
        if x.name == "kernel":
            kernel = self._kernels.get(int(operands[0].text))
            return Value(f'ptrtoint (ptr @"kernel.{kernel.name}" to i64)', I64) if kernel else constant(0)
        if x.name == "copy_block":
            return Value(w.call(f"copy_block.{operands[0].known}", "i64", *map(w.typed, operands[1:])), I64)
        operands = w.alike(*operands)
        function = _Math(x.name, tuple(a.type for a in operands), x.type, w.lanes if operands[0].vector else 1)
        converts = self._processor.has("f16c") or not self._processor.is_x86
        if x.name in ("to_half", "from_half") and converts and operands[0].type is not F64:
            return (operations.to_half if x.name == "to_half" else operations.from_half)(w, *operands)
        # Within its own rule, a function's name means the C library's.
        if x.name not in maths.RULES or (within and (within.name, within.operands) == (x.name, function.operands)):
            return operations.c_library(w, x.name, x.type, *operands)
        self._calls[function] += 1
        result = w.type(x.type, operands[0].vector)
        call = f"call {result} @{function.symbol}({', '.join(map(w.typed, operands))})"
        return w.value(call, x.type, operands[0].vector)
