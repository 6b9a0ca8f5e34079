"""The kernel builder: the few named operations that every kernel is made from."""
