"""Random Python functions, rich in control flow, mean the same compiled as they do in Python."""

import itertools
import linecache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import agrees

import soac

VARIABLES = st.sampled_from("abc")
FORMS = ["({} + {})", "({} - {})", "({} // {})", "min({}, {})", "({} or {})", "({} and {})", "({} if {} > b else {})"]
TESTS = ["{} < {}", "{} == {}", "not {}", "{} <= a < {}", "{} and not {}", "{} % 2 or {} > 0", "True", "False"]


def filled(forms, parts):
    return st.builds(str.format, st.sampled_from(forms), parts, parts, parts)


EXPRESSIONS = st.recursive(VARIABLES | st.just("one"), lambda parts: filled(FORMS, parts), max_leaves=4)
CONDITIONS = filled(TESTS, EXPRESSIONS)


@st.composite
def blocks(draw, depth=3, in_loop=False):
    def inner(in_loop=in_loop):
        return [f"    {line}" for line in draw(blocks(depth - 1, in_loop))]

    lines = []
    for kind in draw(st.lists(st.sampled_from(["if", "if", "for", "set"] if depth else ["set"]), max_size=3)):
        if kind == "set":
            lines.append(f"{draw(VARIABLES)} {draw(st.sampled_from(['=', '+=']))} {draw(EXPRESSIONS)}")
        else:
            lines += [f"if {draw(CONDITIONS)}:", *inner()] if kind == "if" else ["for _ in (0, 1):", *inner(True)]
            lines += ["else:", *inner()] if draw(st.booleans()) else []
    ends = ["c += one", "c += one", "return a, b - c", "assert a != c", "raise KeyError"]
    return [*lines, draw(st.sampled_from(ends + ["break", "continue"] * in_loop))]


@pytest.mark.usefixtures("interp")
@given(blocks())
def test_a_random_function_agrees_with_python(lines):
    text = "def f(a, b, c):\n" + "".join(f"    {line}\n" for line in [*lines, "return c, a + b"])
    # A notebook keeps the text of its cells in the same way.
    file, namespace = f"<cell {hash(text)}>", {"one": np.int8(1)}
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    exec(compile(text, file, "exec"), namespace)
    function = soac.jit(namespace["f"])
    for args in itertools.product(np.array([-1, 0, 2], np.int8), repeat=3):
        agrees(function, *args)
