"""Undefined values that a correct kernel may compute with, as long as it discards the result.

They come from a shuffle whose source lane took no part, and from a load at a fixed address in shared memory, which
compilers hoist out of the branch that guards it. Each register that such a value can reach has a companion, which
holds its *origin*: the site that made it, or 0. It is a fault when it reaches an address, a branch, a vote, or memory
that is not the thread's own.
"""

import re

from soac.runtime.vgpu.machine.faults import use_undefined
from soac.runtime.vgpu.machine.local import load_origin, store_origin
from soac.runtime.vgpu.machine.state import Thread
from soac.runtime.vgpu.parser import NAME
from soac.runtime.vgpu.ptx import PRED, TYPES, U32, U64, Function, Instruction, Register, Variable
from soac.runtime.vgpu.translate.context import Context
from soac.runtime.vgpu.translate.operation import Operation, Rule
from soac.runtime.vgpu.translate.values import Value, from_bits

_WITHOUT_RESULT = frozenset(("st", "red", "brx"))
_USERS = _WITHOUT_RESULT | {"ld", "atom", "vote", "match", "redux"}
_NAME = re.compile(NAME)


def begin(context: Context, function: Function) -> None:
    """Give a companion to each register of the function that needs one."""
    items = [item for item in function.body if isinstance(item, Instruction) and item.operands]
    sources = (item for item in items if item.opcode == "shfl" or _is_hoistable(item) or _is_local(item, "ld"))
    waiting = [register for item in sources for register in _results(item)]
    flows: dict[Register, list[Register]] = {}
    for item in items if waiting else ():
        for source in _registers(item, *item.operands[1:]) if item.opcode not in _USERS else ():
            flows.setdefault(source, []).extend(_results(item))
    while waiting:
        if (register := waiting.pop()) not in context.origins:
            context.origins[register] = Register(U32)
            context.frame.set(context.origins[register], from_bits(context.code, U32, 0))
            waiting += flows.get(register, [])


def origin(op: Operation, *operands: str) -> Value:
    """That of any register in these operands."""
    sites = [op.frame.get(companion) for companion in _companions(op, *operands)]
    while len(sites) > 1:
        sites.append(sites.pop().max(sites.pop()))
    return sites[0] if sites else op.constant(U32, 0)


def check(op: Operation, *operands: str) -> None:
    """These operands are about to matter."""
    if _companions(op, *operands):
        site, fine = origin(op, *operands), op.code.fresh()
        op.code.leave_if(site.eq(0).text, fine)
        op.tell(use_undefined, op.frame.site(op.instruction.line), site.to(U64))
        op.code.enter(fine)


def follow(op: Operation, rule: Rule) -> None:
    """Translate an instruction, and pass the origin of its sources on to its results."""
    operands = op.instruction.operands
    if _is_local(op.instruction, "st"):
        _store_local(op, rule)
        return
    if op.opcode in _USERS:
        check(op, *operands[op.opcode not in _WITHOUT_RESULT :])
    if op.opcode in _WITHOUT_RESULT or not _companions(op, *operands[:1]):
        rule(op)
        return
    if is_hoistable := _is_hoistable(op.instruction):
        op.frame.set_field("hoisted", _element_size(op.instruction))
    # The rule may overwrite what decides between the sources.
    chosen = _chosen(op)
    rule(op)
    for position, name in enumerate(_NAME.findall(operands[0])):
        if is_hoistable:
            is_undefined = ~(op.frame.field(Thread, "undefined") >> position & 1).eq(0)
            site = is_undefined.select(op.frame.field(Thread, "last_site").to(U32), 0)
        elif _is_local(op.instruction, "ld"):
            size = _element_size(op.instruction)
            site = op.tell(load_origin, position * size, size).to(U32)
        elif op.opcode == "shfl" and position == 0:
            site = (op.frame.field(Thread, "result") >> 32).to(U32)
        elif op.opcode == "shfl" or op.opcode in _USERS:
            site = op.constant(U32, 0)
        else:
            site = chosen or origin(op, *operands[1:])
        for companion in _companions(op, name):
            op.frame.set(companion, site)


def _store_local(op: Operation, rule: Rule) -> None:
    operands, size = op.instruction.operands, _element_size(op.instruction)
    check(op, *operands[:1])
    rule(op)
    for position, source in enumerate(operands[1].split(",")):
        if _companions(op, source):
            op.tell(store_origin, position * size, size, origin(op, source).to(U64))


def _chosen(op: Operation) -> Value | None:
    """The origin of a result that one defined source can settle."""
    sources = op.instruction.operands[1:]
    if op.opcode == "selp" and len(sources) == 3:
        yes, no, test = (origin(op, source) for source in sources)
        return op.read(sources[2], PRED).select(yes, no).max(test)
    if op.opcode in ("and", "or") and op.instruction.modifiers == ("pred",) and len(sources) == 2:
        a, b = (op.read(source, PRED).eq(op.opcode == "or") & origin(op, source).eq(0) for source in sources)
        return (a | b).select(0, origin(op, *sources))
    return None


def _is_hoistable(item: Instruction) -> bool:
    if item.opcode != "ld" or item.modifiers[:1] != ("shared",):
        return False
    return any(isinstance(item.scope.find(name), Variable) for name in _NAME.findall(item.operands[-1]))


def _is_local(item: Instruction, opcode: str) -> bool:
    return item.opcode == opcode and "local" in item.modifiers


def _element_size(item: Instruction) -> int:
    return max((TYPES[name].size for name in item.modifiers if name in TYPES), default=1)


def _companions(op: Operation, *operands: str) -> list[Register]:
    if not (origins := op.context.origins):
        return []
    return [origins[register] for register in _registers(op.instruction, *operands) if register in origins]


def _results(instruction: Instruction) -> list[Register]:
    return _registers(instruction, instruction.operands[0])


def _registers(instruction: Instruction, *operands: str) -> list[Register]:
    found = (instruction.scope.find(name) for operand in operands for name in _NAME.findall(operand))
    return [register for register in found if isinstance(register, Register)]
