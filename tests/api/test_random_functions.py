"""Random Python functions, rich in control flow and changes in place, mean the same compiled as they do in Python."""

import linecache

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from oracle import agrees

import soac

ARGUMENTS = np.array([(-1, 0, 2), (0, 2, -1), (2, -1, 0), (0, 0, 0), (2, 2, -1), (-1, 2, 2), (2, 0, 2)], np.int8)
VARIABLES = st.sampled_from("abc")
LEAVES = st.sampled_from(["one", "one", "u[b % 3]", "v[-1]", "np.int8(len(w))", "np.int8(k)"])
FORMS = ["({} + {})", "({} - {})", "({} // {})", "min({}, {})", "({} or {})", "({} and {})", "({} if {} > b else {})"]
TESTS = ["{} < {}", "{} == {}", "not {}", "{} <= a < {}", "{} and not {}", "{} % 2 or {} > 0", "True", "False"]


def filled(forms, parts):
    return st.builds(str.format, st.sampled_from(forms), parts, parts, parts)


EXPRESSIONS = st.recursive(VARIABLES | LEAVES, lambda parts: filled(FORMS, parts), max_leaves=4)
CONDITIONS = filled(TESTS, EXPRESSIONS)


SETS = ["a = {}", "b = {}", "c = {}", "a += {}", "b += {}", "c += {}", "k += 1", "k -= 2", "k = int({}) % 5"]
CHANGES = [
    *("u[{} % 3] = {}", "v[{} % 4] += {}", "u[k] = {}", "u[1:] += v[:-1]", "v[::-1] = v", "u += {}", "v[:] = {}"),
    *("u, v = v, u", "u = v + {}", "v = u.copy()", "v = u", "u = u[::-1]", "w = w[1:]", "w = u[: {}] + one"),
    "u = np.where(v > a, v, {})",
]
LOOPS = [
    *("for _ in (0, 1):", "for _ in range({} % 3):", "for c in w:", "for k in range(2, {} % 4 - 1, -1):"),
    *("for k, b in enumerate(reversed(u)):", "for _ in range(17):"),
]


@st.composite
def blocks(draw, depth=3, in_loop=False):
    def inner(in_loop=in_loop):
        return [f"    {line}" for line in draw(blocks(depth - 1, in_loop))]

    lines = []
    kinds = ["if", "if", "for", "while"] * bool(depth) + ["set", "change"]
    for kind in draw(st.lists(st.sampled_from(kinds), max_size=3)):
        if kind in ("set", "change"):
            lines.append(draw(filled(SETS if kind == "set" else CHANGES, EXPRESSIONS)))
            continue
        if kind == "while":
            fuel = f"fuel{depth}"
            lines += [f"{fuel} = 3", f"while {fuel} and ({draw(CONDITIONS)}):", f"    {fuel} -= 1", *inner(True)]
        elif kind == "for":
            lines += [draw(filled(LOOPS, EXPRESSIONS)), *inner(True)]
        else:
            lines += [f"if {draw(CONDITIONS)}:", *inner()]
        lines += ["else:", *inner()] if draw(st.booleans()) else []
    ends = ["c += one"] * 3 + ["return a, b - c, k, u, w", "assert a != c", "raise KeyError"] * (depth < 3)
    return [*lines, draw(st.sampled_from(ends + ["break", "continue"] * in_loop))]


@pytest.mark.usefixtures("interp")
@given(blocks())
def test_a_random_function_agrees_with_python(lines):
    first = "u, v, w, k = table + a, table * b, table[:2] - c, 0"
    text = "def f(a, b, c):\n" + "".join(f"    {line}\n" for line in [first, *lines, "return c, a + b, k, u - v, w"])
    # A notebook keeps the text of its cells in the same way.
    file = f"<cell {hash(text)}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    namespace = {"one": np.int8(1), "table": np.array([1, 0, 5], np.int8), "np": np}
    exec(compile(text, file, "exec"), namespace)
    function = soac.jit(namespace["f"])
    try:
        for args in ARGUMENTS:
            agrees(function, *args)
    except soac.CompileError as error:
        if "may share memory" not in error.message:
            raise
        reject()
