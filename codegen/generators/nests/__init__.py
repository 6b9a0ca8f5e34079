"""Kernels for a map with combinators in it, and the choice among them."""
