"""Machine code for this processor, with no C compiler: LLVM text, a subset of Python that becomes it, and a loader."""
