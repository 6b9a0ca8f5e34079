"""Kernels for the host processor: schedules that make Imp, and Imp as LLVM."""
