"""What holds for every program. `make fuzz` tries many more."""

import numpy as np
from compare import same
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import inputs, programs

import soac
from soac import ir
from soac.compiler import PIPELINE
from soac.ir.interpreter import run


def traced(sample, args):
    return soac.jit(sample.function()).lower(*args).traced


@settings(max_examples=settings().max_examples // 2)
@given(programs(), st.data())
def test_kernels_agree_with_plain_python(machine, sample, data):
    f = soac.jit(sample.function())
    for args in data.draw(st.lists(inputs(sample), min_size=2, max_size=2)):
        with soac.device("python"):
            want = f(*args)
        same(f(*args), want)


@settings(max_examples=settings().max_examples * 2)
@given(programs(), st.data())
def test_interpreter_agrees_with_plain_python(sample, data):
    f, args = sample.function(), data.draw(inputs(sample, longest=257))
    with np.errstate(all="ignore"):
        same(soac.jit(f, device="interp")(*args), soac.jit(f, device="python")(*args))


@settings(max_examples=settings().max_examples * 2)
@given(programs(most_steps=14), st.data())
def test_each_pass_keeps_types_and_meaning(sample, data):
    args = data.draw(inputs(sample, longest=33))
    program = traced(sample, args)
    want = run(program, args)
    for compiler_pass in PIPELINE:
        program = compiler_pass(program)
        ir.typecheck(program)
        same(run(program, args), want)


@given(programs(), st.data())
def test_text_round_trips_before_and_after_the_passes(sample, data):
    lowered = soac.jit(sample.function()).lower(*data.draw(inputs(sample, longest=2)))
    for program in (lowered.traced, lowered.optimised):
        assert ir.parse(str(program)) == program
