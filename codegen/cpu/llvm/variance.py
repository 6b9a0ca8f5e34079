"""Find the variables that differ from lane to lane."""

from collections.abc import Collection, Iterable

from soac.codegen import imp
from soac.codegen.cpu.lanes import GATHERING, SHUFFLES
from soac.codegen.imp import Exp, Memory


class Variance:
    """A variable varies if its value does, or if it is assigned under a mask that its first assignment is not under."""

    def __init__(self, body: imp.Block, given: Iterable[str] = ()) -> None:
        self.varying = set(given)
        known = -1
        while known < len(self.varying):
            known = len(self.varying)
            self._depths: dict[str, int] = {}
            self._visit(body, 0)

    def varies(self, x: Exp | Memory) -> bool:
        match x:
            case imp.Ref(name):
                return name in self.varying
            case imp.Load(_, index):
                return self.varies(index)
            case imp.Op(name, args) if name not in GATHERING:
                return name == "lane" or name in SHUFFLES or any(map(self.varies, args))
        return False

    def diverges(self, loop: imp.For | imp.Loop) -> bool:
        """Whether lanes leave a loop at different times."""
        if isinstance(loop, imp.For) and any(map(self.varies, (loop.start, loop.stop, loop.step))):
            return True
        return any(isinstance(stm, imp.If) and is_break(stm) and self.varies(stm.condition) for stm in loop.body)

    def _visit(self, block: Collection[imp.Stm], depth: int) -> None:
        for stm in block:
            match stm:
                case imp.Assign(imp.Ref(name), value):
                    if self._depths.setdefault(name, depth) < depth or self.varies(value):
                        self.varying.add(name)
                case imp.If(condition, then, otherwise):
                    self._visit(then + otherwise, depth + self.varies(condition))
                case imp.For(counter, start, _, step, body):
                    if self.varies(start) or self.varies(step):
                        self.varying.add(counter.name)
                    self._visit(body, depth + self.diverges(stm))
                case imp.Loop(body):
                    self._visit(body, depth + self.diverges(stm))


def is_break(stm: imp.If) -> bool:
    return stm.then == (imp.Leave("break"),) and not stm.otherwise
