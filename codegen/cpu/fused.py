"""Add products to a sum with one rounding.

No other multiplication is fused, since passes may repeat an expression, and every copy must round alike. A reduction is
never repeated.
"""

from soac.codegen.cpu.task import Task
from soac.codegen.imp import Ref, op
from soac.codegen.kernel.sequential import summed_fields
from soac.codegen.kernel.thread import Thread
from soac.codegen.values import Value, fields
from soac.ir.nodes import Monoid
from soac.ir.types import element_of


class Fusing(Thread):
    k: Task

    def combine(self, monoid: Monoid, left: Value, right: Value) -> Value:
        k, plain = self.k, super().combine(monoid, left, right)
        if k.host.processor.is_x86 and not k.host.processor.has("fma"):
            return plain
        labels = [Ref(str(j), type) for j, type in enumerate(fields(*map(element_of, monoid.neutral)))]
        sums = summed_fields(monoid, labels)
        return tuple(
            k.let(op("fma", *k.factors[b], a), "sum") if label in sums and b in k.factors else x
            for label, a, b, x in zip(labels, left, right, plain, strict=True)
        )
