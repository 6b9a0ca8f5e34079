"""Measures soac against a device copy, CUB, CuPy, torch and JAX. docs/gpu.md describes the method."""
