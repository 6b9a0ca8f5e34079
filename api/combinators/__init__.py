"""The combinators. All work along axis 0, and a tuple of arrays of one length stands for an array of tuples.

Each is defined once, in `regular`, `irregular` or `updates`, over a `Backend` that either adds to the trace or loops in
plain Python.
"""
