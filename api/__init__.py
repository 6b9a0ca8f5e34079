"""Array programs with NumPy and second-order combinators, compiled to GPU kernels."""
