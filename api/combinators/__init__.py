"""The combinators. Each is written once, over a `Backend` that either adds to the trace or loops in plain Python."""
