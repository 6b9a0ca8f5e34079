"""Random programs with nests, loops, branches and updates, as Python source, and inputs for them.

All values have one integer type, `T`, so devices must agree to the bit. Some checks can fail. An error in a value that
nothing uses may go unraised, so each function adds what could fail into `seen`, and returns that too.
"""

import math
import re
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from hypothesis import strategies as st
from programs import Sample

OPERATIONS = ["{} + {}", "{} * {}", "{} - {}", "np.maximum({}, {})", "{} ^ {}", "{} // 3 + {}", "{} % ({} | 1)"]
COMMUTATIVE = ["np.add, 0", "max, np.iinfo(T).min", "np.bitwise_xor, 0"]
OPERATORS = [*COMMUTATIVE, "last_set, 0", "first_set, 0"]
SHAPES = [(3, 4, 2, 9), (0, 3, 2, 0), (3, 0, 1, 5), (2, 2, 0, 3), (1, 1, 1, 1), (5, 7, 3, 40), (2, 33, 3, 70)]
SHAPES += [(37, 3, 2, 90), (9, 70, 5, 300), (35, 18, 34, 35), (300, 2, 1, 700), (3, 1100, 2, 2500), (1, 5000, 1, 33)]
"""The sizes n, m, k and p of the arguments."""


@dataclass(frozen=True)
class Size:
    name: str
    """Equal names are equal sizes."""
    bound: str
    """About how large it is: a number, n, m, k, p, the `most` of those, or r, which is p / n."""
    depth: int = 0
    """How many functions are around the place where it becomes known."""


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple[Size, ...] = ()


@dataclass(frozen=True, repr=False)
class NestedSample(Sample):
    trips: frozenset[tuple[str, ...]]
    """For each statement, the bounds of all that repeats it."""

    def work(self, n, m, k, p):
        sizes = {"n": n, "m": m, "k": k, "p": p, "r": p // max(n, 1) + 1, "most": max(n, m, p)}
        return sum(math.prod(sizes[x] if x in sizes else int(x) for x in trips) for trips in self.trips)

    def shapes(self, most_work):
        return [shape for shape in SHAPES if shape == SHAPES[0] or self.work(*shape) <= most_work]

    def arguments(self, shape, seed):
        (n, m, k, p), rng = shape, np.random.default_rng(seed)
        offsets = np.sort((rng.random(n + 1) ** 4 * (p + 1)).astype(np.int64))
        shapes = (n, m), (m, k), n, m, p
        arrays = (rng.integers(-9, 40, shape) * (rng.random(shape) < 0.8) for shape in shapes)
        return *(x.astype(self.dtypes[0]) for x in arrays), offsets


@dataclass
class _Function:
    may_fail: bool
    fails: bool = False
    writable: list[Value] = field(default_factory=list)


def _total(text, rank):
    return f"soac.reduce(np.add, 0, {_total(text, rank - 1)})" if rank else text


N, M, K, P = (Size(name, name) for name in "nmkp")


class Writer:
    """Each step appends statements. `pick` chooses from a list, whose first entry is the simplest."""

    def __init__(self, pick, steps):
        self.pick, self.fuel, self.dtype = pick, steps, pick(["int32", "int64", "int16"])
        self.lines, self.names, self.functions = [], 0, [_Function(may_fail=pick([False, False, True]))]
        self.values = [Value("z", (P,)), Value("b", (M, K)), Value("x", (N,)), Value("y", (M,)), Value("a", (N, M))]
        self.indices, self.around, self.trips = [], (), set()

    def sample(self, first=None):
        """A function of `a[n, m]`, `b[m, k]`, `x[n]`, `y[m]`, `z[p]` and offsets into `z`. `first` names a step."""
        if first:
            self.fuel -= 1
            getattr(self, first)()
        while self.fuel > 0 or not self.lines:
            self.step()
        made = self.values[:4:-1] or self.values
        results = ", ".join(dict.fromkeys(v.name for v in (made[0], made[-1], self.pick(made))))
        lines = ["seen = T(0)", *self.lines, "return " + self.last(f"{results}, seen")]
        source = f"T = np.{self.dtype}\n\ndef program(a, b, x, y, z, offsets):\n" + "".join(f"    {x}\n" for x in lines)
        return NestedSample(source, (self.dtype,), frozenset(self.trips))

    def step(self):
        self.fuel -= 1
        nesting = _NESTING if self.fuel > 0 and len(self.around) < 3 else []
        getattr(self, self.pick([*_SIMPLE, *nesting, *["risk"] * 3 * self.functions[-1].may_fail]))()

    def name(self):
        self.names += 1
        return f"v{self.names}"

    def size(self, bound):
        return Size(self.name(), bound, len(self.functions) - 1)

    def bind(self, text, *shape):
        self.values.append(value := Value(self.name(), shape))
        self.lines.append(f"{value.name} = {text}")
        self.trips.add((*self.around, *(size.bound for size in shape)))
        return value

    def recent(self, fits):
        found = [v for v in reversed(self.values) if fits(v)]
        return self.pick([*found[:1] * 3, *found[:3], *found]) if found else None

    def array(self, *ranks):
        return self.recent(lambda v: len(v.shape) in ranks)

    def scalar(self):
        names = [v.name for v in reversed(self.values) if not v.shape]
        return self.pick([*names[:4], *names, *(f"T({i})" for i, _ in self.indices), "T(3)"])

    def like(self, shape):
        """An expression of this shape, which needs a value that has it."""
        self.trips.add((*self.around, *(size.bound for size in shape)))
        first = self.recent(lambda v: v.shape == shape).name if shape else self.scalar()
        other = self.recent(lambda v: v.shape and v.shape in (shape, shape[-1:]))
        second = self.pick([other.name, self.scalar()]) if other else self.scalar()
        return f"({self.pick(OPERATIONS).format(first, second)})"

    def last(self, text):
        """The value that a block ends with, plus the totals of those in it that would otherwise be dead."""
        code = "\n".join([*self.lines, text])
        dead = [v for v in self.values if re.findall(rf"\b{v.name}\b(?: =)?", code)[-1:] == [f"{v.name} ="]]
        return " + ".join([text, *(_total(v.name, len(v.shape)) for v in dict.fromkeys(dead))])

    def condition(self):
        return self.pick([f"{self.scalar()} % 3 > 0", f"{self.scalar()} < 9", f"len({self.array(1).name}) > 3"])

    @contextmanager
    def block(self, head, *sizes, values=(), indices=()):
        """Some steps, and then what the caller adds, under a line that ends in a colon."""
        outer = self.lines, self.values, self.indices, self.around, self.functions[-1].writable
        self.lines, self.values, self.indices = [], [*self.values, *values], [*self.indices, *indices]
        self.around += tuple(size.bound for size in sizes)
        self.functions[-1].writable = list(self.functions[-1].writable)
        self.trips.add(self.around)
        for _ in range(min(self.pick([1, 2, 0, 3, 4]), self.fuel)):
            self.step()
        yield
        outer[0].extend([head, *(f"    {line}" for line in self.lines or ["pass"])])
        self.lines, self.values, self.indices, self.around, self.functions[-1].writable = outer

    @contextmanager
    def function(self, params, *sizes, may_fail=True, **bound):
        name, inner = self.name(), _Function(may_fail and self.functions[-1].may_fail)
        self.functions.append(inner)
        with self.block(f"def {name}({params}):", *sizes, **bound):
            yield name, inner
            self.lines[:0] = ["seen = T(0)"] * inner.fails
        self.functions.pop()

    def see(self, text):
        self.lines.append(f"seen = seen + {text}")
        self.functions[-1].fails = True

    def arithmetic(self):
        shape = self.recent(lambda v: True).shape
        self.bind(self.like(shape), *shape)

    def view(self):
        v = self.array(1, 2)
        first, *rest = v.shape
        shorter, ragged = Size(f"{first.name}-1", first.bound, first.depth), self.size(first.bound)
        views = [("[::-1]", v.shape), (".T", v.shape[::-1]), ("[1:]", (shorter, *rest)), ("[:-1]", (shorter, *rest))]
        text, shape = self.pick([*views, (f"[{self.scalar()} % 5 - 1 : {self.scalar()}]", (ragged, *rest))])
        self.bind(v.name + text, *shape)

    def read(self):
        i, size = self.pick([*self.indices[::-1], (f"int({self.scalar()})", None)])
        if v := self.recent(lambda v: v.shape[:1] == (size,)):
            self.bind(
                f"{v.name}[{self.pick([i, f'{i} - 1', f'-1 - {i}', f'({i} + 1) % len({v.name})'])}]", *v.shape[1:]
            )
        else:
            v, i = self.array(1), self.pick([i, f"{i} + 1", f"2 * {i} - 3", "0"])
            self.bind(f"{v.name}[{i}] if 0 <= {i} < len({v.name}) else T(9)")

    def risk(self):
        v, w = self.array(1).name, self.array(1).name
        reads = [f"{v}[{i}]" for i in ("0", f"{self.scalar()} % 4", *(i for i, _ in self.indices))]
        if text := self.pick([None, *reads, f"soac.reduce(np.add, 0, soac.map(np.add, {v}, {w}))"]):
            self.see(self.bind(text).name)
        else:
            self.lines.append(f"assert {self.scalar()} != 13")
            self.see("T(1)")

    def reduce(self):
        v = self.array(1, 1, 2)
        self.trips.add((*self.around, *(size.bound for size in v.shape)))
        self.bind(f"soac.reduce({self.pick(OPERATORS if len(v.shape) == 1 else COMMUTATIVE)}, {v.name})", *v.shape[1:])

    def scan(self):
        v, flags = self.array(1), self.pick(["", ", exclusive=True", ", reverse=True"])
        self.bind(f"soac.scan({self.pick(OPERATORS)}, {v.name}{flags})", *v.shape)

    def sort(self):
        v, options = self.array(1), self.pick(["", ", descending=True", ", key=lambda e: e % 4"])
        records = f"soac.sort(({v.name}, {v.name} * 3, {v.name} ^ 5, {v.name} // 2), key=lambda e: e[0] % 4)"
        forms = [f"soac.sort({v.name}{options})", f"soac.argsort({v.name}).astype(T)", f"sum({records})"]
        self.bind(self.pick(forms), *v.shape)

    def filter(self):
        v, element = self.array(1), Value(self.name())
        with self.function(element.name, *v.shape, may_fail=False, values=[element]) as (keep, _):
            self.lines.append(f"return ({self.last(self.like(()))}) % 3 > 0")
        return self.bind(f"soac.filter({keep}, {v.name})", self.size(v.shape[0].bound))

    def hist(self):
        v, bins = self.array(1), self.pick([7, 40])
        exact_floats = (
            f"soac.hist(np.add, 0, {bins}, {v.name}, ({self.like(v.shape)} % 5).astype(np.float32)).astype(T)"
        )
        integers = f"soac.hist({self.pick(COMMUTATIVE)}, {bins}, {v.name}, {self.like(v.shape)})"
        self.bind(self.pick([exact_floats, integers]), Size(str(bins), str(bins)))

    def scatter(self):
        dest, index = self.array(1), self.array(1)
        self.bind(f"soac.scatter({dest.name}, {index.name}, {index.name} * 3)", *dest.shape)

    def put(self):
        if not (writable := self.functions[-1].writable) or self.pick([False, False, True]):
            v = self.array(1, 2)
            writable.append(self.bind(f"{v.name}.copy()", *v.shape))
        w = self.pick(writable[::-1])
        own = [f"{w.name}[{i}]" for i, size in self.indices if size == w.shape[0]]
        place = self.pick([*own * 3, f"{w.name}[{self.scalar()} % len({w.name})]"])
        forms = [f"{place} = {self.scalar()}", f"{place} += {self.scalar()}", f"{place} = {w.name}[0] * 2"]
        line = self.pick([*forms, f"{w.name}[1:] += {w.name}[:-1]"])
        self.lines += [line] if own and place in own else [f"if len({w.name}):", f"    {line}"]
        self.values.append(w)

    def each(self, call, params, *sizes, **bound):
        """A map or a tabulate, whose rows have sizes that are known outside it."""
        with self.function(params, *sizes, **bound) as (name, function):
            depth = len(self.functions) - 1
            row = self.recent(lambda v: len(v.shape) + len(sizes) <= 3 and all(x.depth < depth for x in v.shape))
            shape = self.pick([row.shape, row.shape, ()])
            self.lines.append(f"return {self.last(self.like(shape))}{', seen' * function.fails}")
        if not function.fails:
            return self.bind(call.format(name), *sizes, *shape)
        self.lines.append(f"{(both := self.name())} = {call.format(name)}")
        self.see(_total(f"{both}[1]", len(sizes)))
        return self.bind(f"{both}[0]", *sizes, *shape)

    def map(self):
        first = self.array(1, 2, 2, 3)
        arrays = [first, self.recent(lambda v: v.shape[:1] == first.shape[:1])][: self.pick([1, 2])]
        rows = [Value(self.name(), v.shape[1:]) for v in arrays]
        call = f"soac.map({{}}, {', '.join(v.name for v in arrays)})"
        self.each(call, ", ".join(v.name for v in rows), first.shape[0], values=rows)

    def tabulate(self):
        v = self.array(1, 2)
        indices = [(self.name(), size) for size in v.shape]
        self.each(f"soac.tabulate({v.name}.shape, {{}})", ", ".join(i for i, _ in indices), *v.shape, indices=indices)

    def fold(self, *rows):
        """A reduction of some arithmetic on rows of one size."""
        self.trips.add((*self.around, *(size.bound for row in rows for size in row.shape)))
        elements = self.pick(OPERATIONS).format(rows[0].name, rows[1].name if rows[1:] else self.scalar())
        return f"soac.reduce({self.pick(OPERATORS)}, {elements})"

    def row_folds(self):
        v, row = self.array(2), self.name()
        text, (outer, inner) = self.pick([(v.name, v.shape), (f"{v.name}.T", v.shape[::-1])])
        self.trips.add((*self.around, outer.bound, inner.bound))
        self.bind(f"soac.map(lambda {row}: {self.fold(Value(row))}, {text})", outer)

    def product(self):
        left = self.recent(lambda v: v.shape[1:] == (M,))
        self.trips.add((*self.around, left.shape[0].bound, "m", "k"))
        fold = self.fold(Value("row"), Value("column"))
        self.bind(f"soac.map(lambda row: soac.map(lambda column: {fold}, b.T), {left.name})", left.shape[0], K)

    def transpose(self):
        v = self.array(2)
        self.bind(f"{self.like(v.shape)}.T + {self.scalar()}", *v.shape[::-1])

    def ragged(self):
        row, depth = self.name(), len(self.functions)
        segment = Value(f"z[{row}[0] : {row}[1]]", (Size(row, "r", depth),))
        with self.function(row, N, may_fail=False, values=[segment]) as (name, _):
            self.lines.append(f"return {self.last(self.fold(self.recent(lambda v: v.shape == segment.shape)))}")
        self.bind(f"soac.map({name}, (offsets[:-1], offsets[1:]))", N)

    def accumulate(self):
        dest, v, element, j = self.array(1), self.array(1), Value(self.name()), self.name()
        with self.function(f"acc, {element.name}", *v.shape, values=[element]) as (name, function):
            head = self.pick([f"for {j} in range({self.scalar()} % 4):", f"if {self.condition()}:"])
            with self.block(head, self.size("3"), indices=[(j, None)] * head.startswith("for")):
                self.lines.append(f"acc.update({self.like(())} % 9, {self.last(self.scalar())})")
            self.lines.append(f"acc.update({element.name}, {self.last('seen' if function.fails else self.scalar())})")
        result = self.bind(f"soac.accumulate({dest.name}, {self.pick(COMMUTATIVE)}, {name}, {v.name})", *dest.shape)
        if function.fails:
            self.see(f"soac.reduce(np.add, 0, {result.name})")

    def branch(self):
        shape, result = self.recent(lambda v: True).shape, self.name()
        resized = len(shape) == 1 and self.pick([False, True])
        for head in f"if {self.condition()}:", "else:":
            with self.block(head):
                self.lines.append(f"{result} = {self.last(self.like(self.array(1).shape if resized else shape))}")
        self.values.append(Value(result, (self.size("most"),) if resized else shape))

    def loop(self):
        v, i, start = self.array(1, 2), self.name(), self.recent(lambda v: True)
        shrinks = len(start.shape) == 1 and self.pick([False, False, True])
        state = self.bind(self.like(start.shape), *([self.size(start.shape[0].bound)] if shrinks else start.shape))
        whole = [f"range(len({v.name}))", f"range(1, len({v.name}))", f"range(len({v.name}) - 1, -1, -1)"]
        steps = self.pick([*whole, f"range({self.scalar()} % 4)", "range(2)", None])
        size, head = v.shape[0] if steps in whole else self.size("3"), f"for {i} in {steps}:"
        if not steps:
            self.lines.append(f"{i} = 0")
            head = f"while {i} < 3 and {self.condition()}:"
        with self.block(head, size, indices=[(i, size)]):
            self.lines += [f"{i} += 1"] * (not steps)
            following = (
                f"({self.last(self.pick([self.like(state.shape), f'{state.name} - {self.like(state.shape)}']))})"
            )
            smaller = [f"{following}[1:] + 1", f"soac.filter(lambda e: e % 4 > 0, {following})"]
            self.lines.append(f"{state.name} = {self.pick(smaller) if shrinks else following}")
            if self.pick([False, False, True]):
                self.lines += [f"if {self.condition()}:", "    break"]


_SIMPLE = [*["arithmetic", "reduce", "read", "put"] * 2, "view", "scan", "sort", "hist", "scatter"]
_NESTING = [*["map"] * 6, *["loop"] * 4, *["tabulate", "branch"] * 2, "filter", "accumulate", "ragged"]
_NESTING += ["row_folds", "product", "transpose"]


@st.composite
def nested_programs(draw, most_steps=10):
    def pick(choices):
        return draw(st.sampled_from(choices))

    return Writer(pick, pick(range(most_steps, 0, -1))).sample()


def nested_inputs(sample, most_work):
    return st.builds(sample.arguments, st.sampled_from(sample.shapes(most_work)), st.integers(0, 99))
