"""The `cpu` device: a pool of threads, a heap that keeps large blocks, and programs loaded as built-in functions."""
