"""Where variables lie in shared and local memory."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from soac.runtime.vgpu.ptx import Variable


@dataclass(slots=True)
class Layout:
    """Variables with gaps between them, so that an overrun of one is not an access to the next.

    A gap is `gap` bytes longer than the variable before it, since an index that is off by one may skip a whole row.
    """

    gap: int
    starts: dict[Variable, int] = field(default_factory=dict)
    _used: int = 0
    _reach: int = 0

    def place(self, variable: Variable) -> int:
        if variable not in self.starts:
            # Aligned as declared and no better, since nothing else is promised.
            start = self.end + -self.end % (2 * variable.alignment) + variable.alignment
            self.starts[variable] = start
            self._used, self._reach = start + variable.size, start + 2 * variable.size
        return self.starts[variable]

    @property
    def end(self) -> int:
        """The first address that is a gap away from every variable."""
        return self._reach + self.gap + -self._reach % self.gap

    @property
    def size(self) -> int:
        return sum(variable.size for variable in self.starts)

    def bytemap(self, dynamic: int = 0) -> NDArray[np.uint8]:
        """1 for each byte in a variable, or among the `dynamic` ones at the end. The length is a multiple of 16."""
        span = self.end + dynamic if dynamic else self._used
        mapped = np.zeros(span + -span % 16, np.uint8)
        for variable, start in self.starts.items():
            mapped[start : start + variable.size] = 1
        mapped[self.end : self.end + dynamic] = 1
        return mapped
