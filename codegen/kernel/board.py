"""Pass values between the groups of one launch, with no fence and no clearing beforehand.

A value is cut into 32-bit words, and each is stored with a 32-bit tag in one 64-bit atomic store. The tag holds the
launch's epoch and one flag. A reader that finds this epoch and the same flag on every word has a whole value, however
wide, since each slot is posted at most once with each flag.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from soac.codegen.host.size import Size
from soac.codegen.imp import Exp
from soac.codegen.kernel.builder import Kernel
from soac.codegen.kernel.packing import pack, unpack, word_count
from soac.codegen.values import Value
from soac.ir.types import U32, U64, Scalar
from soac.runtime import plan


@dataclass(frozen=True, slots=True)
class Notice:
    ready: Exp
    flag: Exp
    value: Value


class Board:
    """A slot for each group."""

    def __init__(self, k: Kernel, types: Sequence[Scalar], slots: Size) -> None:
        self.k, self.types, self.width = k, types, word_count(types, U32)
        words, epoch = k.host.names.fresh("board"), k.host.names.fresh("epoch")
        k.host.steps.append(plan.Tags(words, epoch, (slots * self.width).term))
        self.words, self.epoch = k.buffer(words, U64), k.size(Size(epoch), "epoch", U32)

    def post(self, slot: Exp, flag: Exp, value: Value) -> None:
        tag = self.k.let(((self.epoch << 1) | flag.to(U32)).to(U64) << 32, "tag")
        for j, word in enumerate(pack(self.k.lets(value), U32)):
            self.k.do("atomic_store", self.words, slot * self.width + j, tag | word.to(U64))

    def look(self, slot: Exp) -> Notice:
        k = self.k
        words = [
            k.effect("atomic_load", U64, self.words, slot * self.width + j, hint="word") for j in range(self.width)
        ]
        tag = k.let((words[0] >> 32).to(U32), "tag")
        ready = k.let((tag >> 1).eq(self.epoch), "ready")
        for word in words[1:]:
            ready = k.let(ready & (word >> 32).to(U32).eq(tag), "ready")
        return Notice(ready, (tag & 1).ne(0), unpack(tuple(word.to(U32) for word in words), self.types))
