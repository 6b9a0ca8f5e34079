import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from compare import same
from hypothesis import given
from hypothesis import strategies as st

from soac import ir
from soac.ir.errors import CompileError
from soac.ir.literals import read_const, show_const
from soac.ir.printer import KEYWORDS, show_type
from soac.ir.traverse import walk
from soac.ir.types import BOOL, F16, F32, I64, TRUE, Scalar

FROZEN = Path(__file__).with_name("format_1.soac")
TEXT = FROZEN.read_text()


def test_a_stored_format_1_file_keeps_its_meaning():
    table = np.full((2, 3), 9, np.uint8)
    got = ir.interpret(ir.parse(TEXT), np.float32([1, 2, 3]), np.int64([3, 0, 1]), table, True)
    marks = np.full(4, complex(-0.0, np.inf), np.complex64)
    patched = np.uint8([[9, 0, 9], [9, 1, 9]])
    want = np.float32(6), [-2, 1, -1], np.int32([1, 1, 0, 1]), patched, np.float32([1, 4, 9]), marks
    same(got, (want[0], np.int64(want[1]), *want[2:], np.float16(0.1), True))


def test_the_stored_file_prints_as_it_is():
    assert str(ir.parse(TEXT)) == TEXT


def test_the_stored_file_has_every_node():
    kinds = {type(stm.exp).__name__ for stm in walk(ir.parse(TEXT).body.stms)}
    assert kinds == {"Apply", "Cast", "Index", "Assert", "If", "Map", "Reduce", "Scan", "Hist", "Scatter"}


def test_every_word_of_the_grammar_is_escaped():
    grammar = Path(ir.__file__).with_name("grammar.lark").read_text()
    assert set(re.findall(r'"([a-z]+)"', grammar)) <= KEYWORDS


@pytest.mark.parametrize("name", [*sorted(KEYWORDS), "nan", "inf", "f32", "c64", "bool", "add", "mapped", "_", "e5"])
def test_any_name_round_trips(name):
    for type in I64, ir.Array(F32, (ir.const(2),)):
        x, y = ir.Var(name, type), ir.Var("y", F32)
        exp = ir.Cast(x, F32) if type is I64 else ir.Index(x, (ir.const(0),))
        program = ir.Program(name, (), (x,), ir.Body((ir.Stm((y,), exp),), (x, y)))
        assert ir.parse(str(program)) == program


@given(st.text(), st.text(), st.text(), st.tuples(*[st.integers(0, 10**6)] * 3))
def test_any_string_and_location_round_trips(name, message, file, numbers):
    failure = ir.Failure("ValueError", message.replace("{", "{{").replace("}", "}}"))
    check = ir.Stm((), ir.Assert(TRUE, failure), ir.Location(file, *numbers))
    program = ir.Program(name, (), (), ir.Body((check,), ()))
    assert ir.parse(str(program)) == program


@pytest.mark.parametrize("type", Scalar)
def test_constants_keep_every_bit(type, rng):
    values = rng.integers(0, 2 if type is BOOL else 256, 200 * type.size, np.uint8).view(type.dtype).tolist()
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 5e-324, 1e-45, 7.038531e-26, 1e16]
    if type.kind in "fc":
        values += edges if type.kind == "f" else [complex(a, b) for a in edges for b in edges]
    program = ir.Program("f", (), (), ir.Body((), tuple(ir.const(x, type) for x in values)))
    assert ir.parse(str(program)) == program


def test_constants_print_with_few_digits():
    shown = [show_const(ir.const(x, type)) for x, type in [(0.1, F32), (65504, F16), (1e30, F32), (-np.inf, F16)]]
    assert shown == ["0.1f32", "65500.0f16", "1e+30f32", "-f16.inf"]


@pytest.mark.parametrize("text", ["256u8", "-1u8", "1e39f32", "1.5", "1.5i32", "1i7", "f32.huge", "c64(1)", "1_000"])
def test_a_constant_that_is_not_exact_is_refused(text):
    with pytest.raises(ValueError, match=r"does not fit|is not a constant"):
        read_const(text)


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("soac 1\n", "", 1, "format version is missing"),
        ("soac 1", "soac 2", 1, "format version 2"),
        ("soac 1", "soac 1.5", 1, "format version is missing"),
        ("file 1", "file 0", 3, "listed twice"),
        ("@1:4", "@7:4", 15, "file 7 is not listed"),
        ("multiply(x, x)", "multiply(x x)", 10, "expected ')' or ',' or '<', but found 'x'"),
        ("multiply(x, x)", "multiply(x, y)", 10, "y is not defined"),
        ("multiply(x, x)", "multiply(x, i)", 10, "no operation multiply(f32, i64)"),
        ("x: f32 = xs", "x: f64 = xs", 9, "must be (f32), not (f64)"),
        ("xs[i]", "xs[i, i]", 9, "indices of xs"),
        ("x: f32", "x: float", 9, "float is not a type"),
        ("differ", "\\differ", 7, "bad escape"),
        ('differ"', "differ", 7, "string does not end"),
        ("0.1f16", "0.1", 43, "not a constant"),
        ("row as u8", "row $ u8", 36, "unexpected character"),
    ],
)
def test_a_fault_is_located_in_the_text(old, new, line, cause):
    with pytest.raises(CompileError, match=re.escape(cause)) as caught:
        ir.parse(TEXT.replace(old, new, 1), "p.soac")
    assert (caught.value.location.file, caught.value.location.line) == ("p.soac", line)


def test_damaged_text_gives_a_program_or_a_located_error(rng):
    tokens = re.findall(r'"[^"]*"|[\w.%@:-]+|\s+|.', TEXT)
    places = [k for k, token in enumerate(tokens) if token.strip()]
    refusals = []
    for _ in range(400):
        damaged, (at, other) = list(tokens), rng.choice(places, 2)
        damaged[at : rng.choice([at + 1, len(tokens)], p=[0.9, 0.1])] = [tokens[other]] * rng.integers(2)
        try:
            program = ir.parse("".join(damaged))
        except CompileError as error:
            refusals.append(error.location)
        else:
            assert ir.parse(str(program)) == program
    assert len(refusals) > 300
    assert all(location.file == "<text>" and location.line >= 1 for location in refusals)


def test_types_and_locations_may_be_left_out():
    text = "# by hand\nsoac 1\nprogram f(x: i32) {\n  y = add(x, x)  # doubled\n  return y\n}"
    assert ir.parse(text).body.stms == (ir.Stm((ir.Var("y", Scalar.I32),), ir.parse(text).body.stms[0].exp),)
    assert str(ir.parse(text, "f.soac").body.stms[0].location) == "f.soac:4"


def test_a_signature_shares_sizes_by_name():
    sizes, params = ir.parse_signature("f32[n], u8[n,x,3] , i64, bool[map_]")
    assert [size.name for size in sizes] == ["n", "x", "map_"]
    assert [show_type(x.type) for x in params] == ["f32[n]", "u8[n, x, 3]", "i64", "bool[map_]"]
    ir.typecheck(ir.Program("f", sizes, params, ir.Body((), ())))


@pytest.mark.parametrize("text", ["f32[", "float32[n]", "f32[]", "f32[-1]", "f32[2i32]", "f32 f32", "f32[n][m]", ","])
def test_a_bad_signature_is_named(text):
    with pytest.raises(CompileError, match=re.escape(f"bad signature {text!r}")):
        ir.parse_signature(text)


def test_importing_the_ir_does_not_load_the_parser_library():
    subprocess.run([sys.executable, "-c", "import sys, soac.ir; assert 'lark' not in sys.modules"], check=True)
