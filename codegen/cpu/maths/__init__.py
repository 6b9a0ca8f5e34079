"""The elementary functions of the `cpu` device, as Imp that runs at any vector width.

Each is within 4 ulp and has C's special values. It reduces its argument to a short interval, evaluates a polynomial
there, and undoes the reduction. A lane's result never depends on its neighbours. What is rare sits under `when_rare`,
which costs one test unless some lane needs it. Within a rule, the operation of the rule's own name is the C library's.

The rules keep to what AVX2 has: no tables, and no conversions, products or signed shifts of 64-bit integers.
"""

from soac.codegen.cpu.maths import exact, exponentials, halves, logarithms, powers, trigonometry
from soac.codegen.scalars.rules import Rule

RULES: dict[str, Rule] = {
    **exponentials.RULES,
    **logarithms.RULES,
    **powers.RULES,
    **trigonometry.RULES,
    **exact.RULES,
    **halves.RULES,
}
