"""Turns a Python function into IR by running it on tracers.

`rewrite` and `statements` change the function's source so that its calls, attribute reads and branches go through
`hooks`. Whatever it reads from outside passes through `captures`, which writes the `guards` that say when the trace
still holds. What an operation on tracers means is not decided here but by a rule in `soac.rules`.
"""
