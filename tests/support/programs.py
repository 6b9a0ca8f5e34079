"""Random programs, as Python source, and inputs for them.

Their results are exact, so devices must agree to the bit: floats are never multiplied or regrouped, writers to one
place agree, and no index is out of bounds.
"""

import linecache
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

import soac

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
DTYPES = [*INTEGERS, "float32", "float64"]
LENGTHS = [0, 1, 2, 31, 32, 33, 255, 257, 1025, 2049, 4097, 7169]

ELEMENTWISE = ["{} + {}", "{} - {}", "np.maximum({}, {})", "np.where({0} < {1}, {0}, -{1})"]
INTEGER_ELEMENTWISE = ["{} * {}", "{} // {}", "{} % {}", "{} ^ {}", "{} >> ({} & 7)"]
COMMUTATIVE = ["np.add, 0", "np.bitwise_xor, 0", "np.multiply, 1", "max, np.iinfo({}).min", "min, np.iinfo({}).max"]
ORDERED = ["last_set, 0", "first_set, 0"]

PRELUDE = """
def last_set(a, b):
    return b if b != 0 else a

def first_set(a, b):
    if a != 0:
        return a
    return b

def compose(f, g):
    return f[0] * g[0], f[1] * g[0] + g[1]

def fold_in(a, b):
    if a > 20 and not b < 3:
        return a - b
    elif a == b or b > 50:
        return min(a, b)
    return a + b if a < b else b
"""


@dataclass(frozen=True)
class Value:
    name: str
    dtype: str
    length: str | None
    """Equal strings are equal lengths. A scalar has none."""


@dataclass(frozen=True)
class Sample:
    source: str
    dtypes: tuple[str, str, str]

    def __repr__(self):
        return f"{self.dtypes}\n{self.source}"

    def function(self):
        text, filename = PRELUDE + self.source, f"<random {hash(self.source):x}>"
        linecache.cache[filename] = len(text), None, text.splitlines(keepends=True), filename
        scope = {"np": np, "soac": soac}
        exec(compile(text, filename, "exec"), scope)
        return scope["program"]


class _Writer:
    def __init__(self, draw):
        self.draw, self.lines = draw, []
        self.dtypes = self.pick(INTEGERS), self.pick(DTYPES), self.pick(DTYPES)
        self.values = [Value(*fields) for fields in zip("xyz", self.dtypes, "nnm", strict=True)]

    def pick(self, choices):
        return self.draw(st.sampled_from(choices))

    def array(self, dtypes=DTYPES, length=None):
        """Recent ones first, so that even a shrunk program is a chain."""
        fitting = [v for v in reversed(self.values) if v.length and v.dtype in dtypes and length in (None, v.length)]
        return self.pick(fitting) if fitting else None

    def like(self, a):
        """Any value that can meet `a`, converted to its type."""
        b = self.pick([v for v in reversed(self.values) if v.length in (None, a.length) and self.casts(v, a.dtype)])
        return b.name if b.dtype == a.dtype else f"{b.name}.astype(np.{a.dtype})"

    def beside(self, a):
        """The same, but an array."""
        return f"({self.like(a)} + soac.replicate(len({a.name}), np.{a.dtype}(0)))"

    @staticmethod
    def casts(value, dtype):
        return value.dtype in INTEGERS or dtype not in INTEGERS

    def bind(self, text, dtype, length):
        self.values.append(value := Value(f"v{len(self.values)}", dtype, length))
        self.lines.append(f"{value.name} = {text}")

    def operator(self, a, choices):
        return self.pick(choices).format(f"np.{a.dtype}")

    def elementwise(self):
        a = self.pick(self.values[::-1])
        form = self.pick(ELEMENTWISE + INTEGER_ELEMENTWISE * (a.dtype in INTEGERS))
        self.bind(form.format(a.name, self.like(a)) + "[()]" * ("where" in form and not a.length), a.dtype, a.length)

    def cast(self):
        a = self.array()
        dtype = self.pick([dtype for dtype in DTYPES if self.casts(a, dtype)])
        self.bind(f"{a.name}.astype(np.{dtype})", dtype, a.length)

    def branching_map(self):
        a = self.array()
        self.bind(f"soac.map(fold_in, {a.name}, {self.beside(a)})", a.dtype, a.length)

    def view(self):
        a = self.array()
        text, change = self.pick([("[::-1]", ""), ("[1:]", "-1"), ("[:-1]", "-1"), ("[::2]", "/2")])
        self.bind(a.name + text, a.dtype, a.length + change)

    def iota(self):
        a, dtype = self.array(), self.pick(["int64", "int32"])
        self.bind(f"soac.iota(len({a.name}), 3, {self.pick([1, -2])}, np.{dtype})", dtype, a.length)

    def guarded_read(self):
        a, b, index = self.array(), self.array(), self.pick(["i", "i + 1", "i - 2", "i * 7 % 50"])
        read = f"{b.name}[{index}] if 0 <= {index} < len({b.name}) else np.{b.dtype}(9)"
        self.bind(f"soac.tabulate(len({a.name}), lambda i: {read})", b.dtype, a.length)

    def reduce(self):
        a = self.array(INTEGERS)
        self.bind(f"soac.reduce({self.operator(a, COMMUTATIVE + ORDERED)}, {a.name})", a.dtype, None)

    def scan(self):
        a, flags = self.array(INTEGERS), f"exclusive={self.pick([False, True])}, reverse={self.pick([False, True])}"
        self.bind(f"soac.scan({self.operator(a, COMMUTATIVE + ORDERED)}, {a.name}, {flags})", a.dtype, a.length)

    def recurrence(self):
        a, (name, whole) = self.array(INTEGERS), self.pick([("scan", False), ("reduce", True)])
        text = f"soac.{name}(compose, (1, 0), ({a.name} | 1, {self.beside(a)}))[1]"
        self.bind(text, a.dtype, None if whole else a.length)

    def hist(self):
        a, bins = self.array(INTEGERS), self.pick([1, 7, 300])
        index, op = self.array(INTEGERS, a.length), self.operator(a, COMMUTATIVE)
        self.bind(f"soac.hist({op}, {bins}, {index.name}, {a.name})", a.dtype, str(bins))

    def reduce_by_index(self):
        dest, index = self.array(INTEGERS), self.array(INTEGERS)
        op, values = (
            self.operator(dest, COMMUTATIVE),
            f"{self.array(INTEGERS, index.length).name}.astype(np.{dest.dtype})",
        )
        self.bind(f"soac.reduce_by_index({dest.name}, {op}, {index.name}, {values})", dest.dtype, dest.length)

    def scatter(self):
        dest, index = self.array(), self.array(INTEGERS)
        text = f"soac.scatter({dest.name}, {index.name}, ({index.name} * 3).astype(np.{dest.dtype}))"
        self.bind(text, dest.dtype, dest.length)

    def branch(self):
        a, scalars = self.array(), [v.name for v in reversed(self.values) if not v.length]
        condition = self.pick([*(f"{name} > 5" for name in scalars), "len(z) > 32"])
        self.bind(f"{a.name} + {self.like(a)} if {condition} else {a.name}", a.dtype, a.length)


_STEPS = [
    *[_Writer.elementwise] * 4,
    *(_Writer.cast, _Writer.branching_map, _Writer.view, _Writer.iota, _Writer.guarded_read, _Writer.branch),
    *(_Writer.reduce, _Writer.scan, _Writer.recurrence, _Writer.hist, _Writer.reduce_by_index, _Writer.scatter),
]


@st.composite
def programs(draw, most_steps=8):
    """Functions of `x` and `y`, of one length, and `z`."""
    writer = _Writer(draw)
    for step in draw(st.lists(st.sampled_from(_STEPS), min_size=2, max_size=most_steps)):
        step(writer)
    results = [writer.values[-1], *draw(st.lists(st.sampled_from(writer.values), max_size=2))]
    lines = [*writer.lines, f"return {', '.join(v.name for v in results)},"]
    return Sample("def program(x, y, z):\n" + "".join(f"    {line}\n" for line in lines), writer.dtypes)


@st.composite
def inputs(draw, sample, longest=LENGTHS[-1]):
    lengths = st.sampled_from([n for n in LENGTHS if n <= longest])
    n, m, rng = draw(lengths), draw(lengths), np.random.default_rng(draw(st.integers(0, 99)))

    def array(dtype, length):
        values = rng.integers(-9, 99, length) * (rng.random(length) < 0.7)
        awkward = [np.iinfo(dtype).min, np.iinfo(dtype).max] if dtype in INTEGERS else [np.nan, np.inf, 0.1]
        return np.where(rng.random(length) < 0.02, rng.choice(np.array(awkward, dtype), length), values.astype(dtype))

    return tuple(map(array, sample.dtypes, (n, n, m)))
