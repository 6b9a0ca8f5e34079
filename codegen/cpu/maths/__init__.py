"""The elementary functions of the `cpu` device, as branch-free Imp."""

from soac.codegen.scalars.rules import Rule

RULES: dict[str, Rule] = {}
