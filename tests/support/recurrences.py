"""An operator that does not commute, and its right answers."""


def compose(f, g):
    return f[0] * g[0], f[1] * g[0] + g[1]


def recurrence(a, b):
    """`h = h * a + b` from 0, in wrapping arithmetic, by doubling."""
    a, b, reach = a.copy(), b.copy(), 1
    while reach < len(a):
        a[reach:], b[reach:] = compose((a[:-reach], b[:-reach]), (a[reach:], b[reach:]))
        reach *= 2
    return b
