"""PTX to LLVM. A kernel becomes one function, `step`, that runs a thread from where it stopped to its next stop."""

from soac.runtime.vgpu.translate.kernel import Kernel, translate

__all__ = ["Kernel", "translate"]
