"""Measures soac beside its peers. docs/performance.md describes the method on a CPU, and docs/gpu.md on a GPU."""
