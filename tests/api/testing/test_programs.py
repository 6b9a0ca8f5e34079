from dataclasses import fields, is_dataclass

import numpy as np
import pytest
from compare import same
from hypothesis import find, given, seed, settings
from hypothesis import strategies as st
from hypothesis.vendor.pretty import pretty

import soac
from soac import ir
from soac.compiler import optimise
from soac.ir.builder import Builder
from soac.ir.nodes import Soac
from soac.ir.ops import OPS
from soac.ir.traverse import contains, lambdas, walk
from soac.ir.types import I64, TRUE, Array, element_of
from soac.testing import inputs, programs
from soac.testing.arguments import scalars
from soac.testing.programs import RULES
from soac.testing.programs.control import witnessed_loop
from soac.testing.programs.monoids import operator
from soac.testing.programs.work import work
from soac.testing.programs.writer import Writer

NODES = {x.__name__ for x in vars(ir).values() if is_dataclass(x) and x.__module__ == "soac.ir.nodes"}
NODES -= {"Body", "Failure", "Lambda", "Monoid", "Program", "Stm"}
FLAGS = {"Scan.exclusive", "Scan.reverse", "Sort.descending", "Scatter.ordered"}


def features(program):
    for stm in walk(program.body.stms):
        exp, name = stm.exp, type(stm.exp).__name__
        yield from (name, getattr(exp, "op", None) if name == "Apply" else name, *map(element_of, stm.targets))
        yield from (f"{name}.{x.name}" for x in fields(exp) if getattr(exp, x.name) is True)
        if any(contains(inner.body.stms, Soac) for inner in lambdas(exp)):
            yield f"a combinator in {name}"


def test_every_node_operation_and_element_type_is_drawn_and_well_typed():
    missing = {*NODES, *FLAGS, *OPS, *ir.Scalar}
    missing |= {f"a combinator in {name}" for name in NODES - {"Apply", "Assert", "Cast", "Give", "Index", "Put"}}

    def note(program):
        ir.typecheck(program)
        missing.difference_update(features(program))

    for k in range(1500):
        if missing:  # A run's later examples are mostly variations, so many short runs cover more.
            seed(k)(settings(max_examples=2, derandomize=False)(given(programs(max_steps=6))(note)))()
    assert not missing


@given(st.data(), st.sampled_from(ir.Scalar))
def test_each_operator_obeys_the_laws_exactly(data, type):
    w = Writer(data.draw, RULES)
    op = operator(w, type)
    operands = [[w.var("x", x) for x in op.types] for _ in range(3)]

    def sides():
        (a, b, c), e, f = map(op.admit, operands), op.neutral, op.combine
        laws = [(f(f(a, b), c), f(a, f(b, c))), (f(e, a), a), (f(a, e), a), *[(f(a, b), f(b, a))] * op.commutative]
        return [x for law in laws for pair in zip(*law, strict=True) for x in pair]

    program = ir.Program("laws", (), params := tuple(x for row in operands for x in row), w.body(sides))
    results = ir.interpret(program, *(data.draw(scalars(x.type)) for x in params))
    same(results[::2], results[1::2])


@settings(max_examples=10)
@given(programs(), st.data())
def test_inputs_fit_and_are_small_enough_to_interpret(program, data):
    args = data.draw(inputs(program))
    bound = {
        size: n
        for x, arg in zip(program.params, args, strict=True)
        if np.ndim(arg)
        for size, n in zip(x.type.shape, arg.shape, strict=True)
    }
    assert work(program, bound) <= 20_000 or all(bound[size] <= 1 for size in program.sizes)
    try:
        ir.interpret(program, *args)
    except ArithmeticError:
        assert contains(program.body.stms, ir.Assert)


def test_a_loop_whose_result_is_needless_still_makes_its_checks():
    w = Builder()
    n = w.var("n", I64)
    flags, marks = (w.var(name, Array(ir.Scalar.BOOL, (n,))) for name in ("flags", "marks"))

    def step(i, state):
        (flag,), (mark,) = w.emit(ir.Index(flags, (i,))), w.emit(ir.Index(marks, (i,)))
        w.check(flag, ArithmeticError, "{} is clear", i)
        return [TRUE, w.apply("bitwise_or", state, mark)]

    program = optimise(ir.Program("p", (n,), (flags, marks), w.body(lambda: witnessed_loop(w, n, [TRUE], step))))
    assert ir.interpret(program, np.ones(4, bool), np.zeros(4, bool))
    with pytest.raises(ArithmeticError, match="2 is clear"):
        ir.interpret(program, np.arange(4) != 2, np.zeros(4, bool))


@pytest.mark.long
def test_a_program_shrinks_to_a_few_statements_and_is_shown_as_text_to_paste():
    program = find(programs(), lambda x: contains(x.body.stms, ir.Sort), settings=settings(max_examples=500))
    assert len(list(walk(program.body.stms))) <= 4
    assert eval(pretty(program), {"soac": soac}) == program


def test_there_is_at_least_one_step():
    with pytest.raises(ValueError, match="max_steps must be at least 1"):
        find(programs(max_steps=0), bool)
