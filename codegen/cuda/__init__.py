"""Imp to Numba CUDA text, and that to PTX and cubin."""
