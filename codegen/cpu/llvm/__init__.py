"""Imp as LLVM text, with the vectors spelled out. LLVM's own vectoriser is not used, so nothing depends on its mood."""
