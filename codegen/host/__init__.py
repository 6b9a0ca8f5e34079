"""The host's side of a program: its sizes, its buffers and its plan."""
