"""The files that the command line reads and writes."""

import io
import json
import os
import pickle
import resource
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import futhark_data
import numpy as np
import pytest
from command_line import soac_refuses, soac_runs, soac_says
from compare import same
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from soac.cli.futhark import read_futhark, show_futhark
from soac.cli.npy import read_numpy
from soac.cli.outputs import whole_file
from soac.cli.values import InputError
from soac.ir.types import Scalar


@pytest.fixture(autouse=True)
def _program(workdir):
    Path("prog.py").write_text("def echo(*values):\n    return values\n")


def test_binary_and_text_futhark_data_mix():
    data = (
        bytes(futhark_data.dumpb(np.int16([[10, 13], [0, 4]]))) + b" 2.5 " + bytes(futhark_data.dumpb(np.bool_(True)))
    )
    Path("x.in").write_bytes(data)
    assert soac_says("run", "prog.py:echo", "x.in") == "[[10i16, 13i16], [0i16, 4i16]]\n2.5f64\ntrue\n"
    assert "cut short" in soac_refuses("run", "prog.py:echo", stdin=data[:27])


@given(hnp.arrays(st.sampled_from([t.dtype for t in Scalar]), hnp.array_shapes(min_dims=0, min_side=0, max_side=3)))
def test_printed_results_read_back_the_same(array):
    (text,) = read_futhark(show_futhark(array).encode(), "x.in")
    same(text.value(None), array)


@pytest.mark.parametrize(
    "data",
    [
        b"1.5,-2\n1300,4e1\n",
        b"\xef\xbb\xbf1.5,-2\r\n\r\n1300,40,\r\n,,\r\n",
        b"Readings of 2024\n\nleft,right\n1.5, -2\n# halfway\n 1300 ,+40",
        b'"a";"gr\xf6\xdfe"\n"1,5";-2\n1.300;40,0\n',
        b'sep=,\nx,y\n1.5,-2\n"1,300",40\r',
        "x\ty\n1.5\t\N{MINUS SIGN}2\n1300\t40\n".encode("utf-16"),
        b"# x y\n 1.500e+00  -2\n 1300  40\n",
    ],
)
def test_a_csv_file_reads_the_same_however_it_was_saved(data):
    Path("x.csv").write_bytes(data)
    result = soac_runs("run", "prog.py:echo", "x.csv")
    assert (result.stdout, result.stderr) == ("[[1.5f64, -2.0f64], [1300.0f64, 40.0f64]]\n", "")


@pytest.mark.parametrize(
    ("text", "options", "want"),
    [
        ("n\n9007199254740993\n2\n", [], "[9007199254740993i64, 2i64]"),
        ('Report 2024\n""\nx\n1\n', [], "[1i64]"),
        ("nan,-inf\n", [], "[f64.nan, -f64.inf]"),
        ("TRUE\nfalse\n", [], "[true, false]"),
        ("x\n1,5\n2\n", ["--decimal", ","], "[1.5f64, 2.0f64]"),
        ("1.234;2\n", ["--decimal", ","], "[1234i64, 2i64]"),
    ],
)
def test_one_row_or_column_is_a_vector(text, options, want):
    Path("x.csv").write_text(text)
    assert soac_says("run", "prog.py:echo", "x.csv", *options) == want + "\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.csv", "1,2\n3\n", "x.csv:2: this row has 1 of the table's 2 values"),
        ("x.csv", "1,2,3\n4,,6\n", "x.csv:2: this row has 2"),
        ("x.csv", "NA\n1\n", "x.csv:1: 'NA' is not a number"),
        ("x.csv", "1.5x\n1\n", "x.csv:1: '1.5x' is not a number"),
        ("x.csv", "1\n2\ntotal\n", "x.csv:3: 'total' is not a number"),
        ("x.csv", "x\n1,5\n2,5\n", "could be one number or several"),
        ("x.csv", "x,y\n1,5,2,5\n", "names 2 columns, but 4"),
        ("x.csv", ",x\n0,5\n1,6\n", "the first column has no name"),
        ("x.csv", "1.234;2\n", "1.234 could be decimal"),
        ("x.txt", "1\t2.500\n3\t-4\n", "x.txt:1: the mark in 2.500 could be decimal"),
        ("x.csv", "x\n950\n1.200\n", "x.csv:3: the mark in 1.200 could be decimal"),
        ("x.csv", "x,note\n1,good\n2,bad\n", "'good' is not a number, nor is any other value in its column"),
        ("x.csv", "1,5;2.5\n", "does not use this file's decimal mark"),
        ("x.csv", 'x\n1\n""\n2\n', "x.csv:3: this cell is empty"),
        ("x.csv", "about 15\n2\n", "x.csv:1: 'about 15' could be a heading or a mistyped value"),
        ("x.csv", '"x","y"\n"1","25"\n"3","4', "x.csv:3: a quote is never closed"),
        ("x.csv", '1\n"2\n3\n', "x.csv:2: a quote is never closed"),
        ("x.csv", "1e999\n", "x.csv:1: 1e999 does not fit f64"),
        ("x.csv", "x,y\n1,2\n\n3,9223372036854775808\n5,6\n", "x.csv:4: 9223372036854775808 does not fit i64"),
        ("x.csv", "x,y\n1,2\nTrue,4\n", "x.csv:3: true is not a value of type i64"),
        ("x.csv", "x,y\n", "no row of numbers"),
        ("x.csv", "1\0\n\0", "not text"),
        ("x.in", "[1, 2]\n[[1], [2, 3]]", "x.in:2: the array has rows of shapes"),
        ("x.in", "[1i8, 2u8]", "types i8 and u8"),
        ("x.in", "[1, 2", "ends in the middle"),
        ("x.in", "[1 2]", "expected ',' or ']'"),
        ("x.in", "1,5", "values are parted by spaces"),
        ("x.in", "[3000000000]", "3000000000 does not fit i32"),
        ("x.in", "1e39f32", "does not fit f32"),
        ("x.in", "1.5i32", "1.5 is not a value of type i32"),
        ("x.in", "[true, 2]", "2 is not a value of type bool"),
        ("x.in", "[]", "empty([0]i32)"),
        ("x.in", "empty([2]i32)", "not an empty array"),
        ("x.in", "-- nothing", "no value in this file"),
        ("x.in", "\n[1\N{EURO SIGN}]", "x.in:2: '1\N{EURO SIGN}' is not a number"),
        ("x.in", "bad", "'bad' is not a number"),
        ("x.npy", "1,2", "not a NumPy file"),
        ("x.npz", "PK\3\4", "cannot read this file"),
    ],
)
def test_a_file_that_cannot_be_read_for_certain_is_refused(name, text, message):
    Path(name).write_text(text)
    assert message in soac_refuses("run", "prog.py:echo", name)


@pytest.mark.parametrize(
    ("text", "want", "warning", "settled"),
    [
        ("1,5\n2,25\n", "[[1i64, 5i64], [2i64, 25i64]]", "'1,5' is read as 2 numbers", "a,b\n1,5\n2,25\n"),
        ("x\n1.500\n2.250\n", "[1.5f64, 2.25f64]", "the point in 1.500 is read as decimal", "1.500\n2.25\n"),
        ("0\n0.5\n", "[0.0f64, 0.5f64]", "could number the columns", "x\n0\n0.5\n"),
        ("Sales\n2023;2024\n1;2\n", "[[2023i64, 2024i64], [1i64, 2i64]]", "number the", "a;b\n2023;2024\n1;2\n"),
        ("conc\n<LOD\n2\n3\n", "[2i64, 3i64]", "x.csv:2: '<LOD' is read as a second heading", "# a\nconc\n2\n3\n"),
        ("x,y\nERR,ERR\n1,2\n", "[1i64, 2i64]", "x.csv:2: 'ERR,ERR' is read as a second", "Title\nx,y\n1,2\n"),
        ("x,y\n,\n1,2\n", "[1i64, 2i64]", "x.csv:2: this row of empty cells is skipped", ",\nx,y\n\n1,2\n,\n"),
        ("x\n1\n\n3\n", "[1i64, 3i64]", "x.csv:3: this blank line is skipped", "x\n\n1\n# a\n3\n\n"),
        ("Weight, kg\n70,5\n", "[70i64, 5i64]", "could be one, with 'Weight, kg' as its name", "a, b\n70, 5\n"),
        ("Total sales\n1 234\n", "[1i64, 234i64]", "could be one, with 'Total sales' as", "a  b\n1  234\n"),
    ],
)
def test_a_likely_reading_comes_with_a_warning_unless_the_file_settles_it(text, want, warning, settled):
    Path("x.csv").write_text(text)
    Path("settled.csv").write_text(settled)
    doubted, certain = (soac_runs("run", "prog.py:echo", name) for name in ("x.csv", "settled.csv"))
    assert doubted.stdout == certain.stdout == want + "\n"
    assert (warning in doubted.stderr, certain.stderr) == (True, "")


def test_naming_the_decimal_mark_does_not_settle_what_a_space_is():
    Path("x.csv").write_text("x\n1 200,5\n3 400\n")
    assert "one number or several" in soac_refuses("run", "prog.py:echo", "x.csv", "--decimal", ",")


def test_futhark_text_may_be_pasted_from_a_page():
    assert soac_says("run", "prog.py:echo", "[1,\N{NO-BREAK SPACE}\N{MINUS SIGN}2]") == "[1i32, -2i32]\n"


def saved(save, *arrays):
    save(stream := io.BytesIO(), *arrays)
    return stream.getvalue()


def test_a_damaged_npz_file_is_refused_or_has_lost_nothing():
    arrays, path = [np.int8([1, 2]), np.float32(3)], Path("x.npz")
    data = saved(np.savez_compressed, *arrays)
    for k in range(len(data)):
        path.write_bytes(data[:k] + bytes([data[k] ^ 0x90]) + data[k + 1 :])
        with suppress(InputError):
            same([array[()] for _, array in read_numpy(path)], arrays)
        path.unlink()
    path.write_bytes(data)
    same([array[()] for _, array in read_numpy(path)], arrays)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "cut short or damaged"),
        (lambda data: data[:40], "cut short or damaged"),
        (lambda data: data.replace(b"(3,)", b"(2,)"), "more bytes follow an array of shape (2,)"),
        (lambda data: data.replace(b"\n", b"\r\n"), "more bytes follow"),
        (lambda data: data + data, "several arrays"),
    ],
)
def test_every_byte_of_a_npy_file_is_accounted_for(damage, message):
    Path("x.npy").write_bytes(damage(saved(np.save, np.arange(3))))
    assert message in soac_refuses("run", "prog.py:echo", "x.npy")


class Toucher:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled():
    np.save("objects.npy", np.array([Toucher()]))
    np.savez("objects.npz", np.array([Toucher()]))
    Path("pickle.npy").write_bytes(pickle.dumps(Toucher()))
    assert "never loads" in soac_refuses("run", "prog.py:echo", "objects.npy")
    assert "never loads" in soac_refuses("run", "prog.py:echo", "objects.npz")
    assert "not a NumPy file" in soac_refuses("run", "prog.py:echo", "pickle.npy")
    assert not Path("unpickled").exists()


def test_the_keys_of_a_dict_name_the_results():
    Path("keys.py").write_text("def f(x):\n    x[0] = 7\n    return {'file': x + 1, 'arr_0': x.sum()}\n")
    said = json.loads(soac_says("run", "keys.py:f", "[1, 2]", "-o", "out.npz", "--json"))
    assert [x.get("name") for x in said["results"]] == ["file", "arr_0", None]
    with np.load("out.npz") as stored:
        assert {name: x.tolist() for name, x in stored.items()} == {"file": [8, 3], "arr_0": 9, "arr_1": [7, 2]}


def test_results_are_written_in_the_format_of_the_suffix():
    assert soac_says("run", "prog.py:echo", "[[1u8, 2]]", "-o", "out.npy") == ""
    same(np.load("out.npy"), np.uint8([[1, 2]]))
    soac_says("run", "prog.py:echo", "[1]", "2f32", "-o", "out.npz")
    same(list(np.load("out.npz").values()), [np.int32([1]), np.float32(2)])
    soac_says("run", "prog.py:echo", "[1, 2]", "[0.1f32, 3]", "-o", "out.csv")
    assert Path("out.csv").read_text() == "1,0.1\n2,3.0\n"


@contextmanager
def room_for(size):
    """Writes fail past this size, as they do on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def files():
    return {path.name: path.read_text() for path in Path().iterdir() if path.name != "prog.py"}


LONG = str(list(range(200)))


@pytest.mark.parametrize("name", ["out.npy", "out.npz", "out.csv"])
def test_a_full_disk_leaves_the_old_file_and_nothing_else(name, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path(name).write_text("old")
    with room_for(300):
        assert f"cannot write {name}: File too large" in soac_refuses("run", "prog.py:echo", LONG, "-o", name)
    assert files() == {name: "old"}


def test_an_interrupt_or_results_that_do_not_fit_leave_the_old_file_and_nothing_else():
    Path("out.npy").write_text("old")
    assert "write a .npz file" in soac_refuses("run", "prog.py:echo", "1", "2", "-o", "out.npy")
    with suppress(KeyboardInterrupt), whole_file(Path("out.npy")) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert files() == {"out.npy": "old"}


def test_a_file_that_cannot_be_written_is_refused_before_the_program_runs(monkeypatch):
    Path("prog.py").write_text("open('ran', 'w').close()")
    assert "cannot write missing/out.npy: No such" in soac_refuses("run", "prog.py", "-o", "missing/out.npy")
    Path("out.npy").write_text("old")
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Root may write to any file.
    assert "cannot write out.npy: the file is read-only" in soac_refuses("run", "prog.py", "-o", "out.npy")
    assert "cannot write new.npy: its folder is read-only" in soac_refuses("run", "prog.py", "-o", "new.npy")
    assert files() == {"out.npy": "old"}


def test_a_named_pipe_is_written_to_and_not_replaced():
    os.mkfifo("out.npy")
    with open(os.open("out.npy", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        soac_says("run", "prog.py:echo", "[1, 2]", "-o", "out.npy")
        assert pipe.read() == saved(np.save, np.int32([1, 2]))


def printing_to(stdout):
    command = [sys.executable, "-B", "-u", "-m", "soac", "run", "prog.py:echo", LONG, "--device", "python"]
    done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False)
    return done.returncode, done.stderr


def test_standard_output_that_is_cut_short_is_a_failure():
    with open("out.txt", "w") as file, room_for(300):
        assert printing_to(file) == (1, "Error: OSError: [Errno 27] File too large\n")


def test_a_closed_pipe_ends_the_command_with_no_message():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        assert printing_to(pipe) == (1, "")
