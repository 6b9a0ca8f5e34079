"""Write the body of an LLVM function."""


class Listing:
    """The text of one LLVM function's body, and the declarations that it needs.

    Plain text, because `llvmlite.ir` takes longer to build and print a kernel than LLVM takes to compile it.
    """

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, str] = {}
        self._names = 0

    def fresh(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, instruction: str) -> str:
        name = "%" + self.fresh()
        self.lines.append(f"{name} = {instruction}")
        return name

    def enter(self, block: str) -> None:
        """Fall through into a block."""
        self.lines.append(f"br label %{block}\n{block}:")

    def leave(self, terminator: str) -> None:
        """End the block. What follows is unreachable until the next `enter`."""
        self.lines.append(f"{terminator}\n{self.fresh()}:")

    def switch(self, index: str, blocks: list[str]) -> None:
        """Go to the block that a typed index picks, or on if it picks none."""
        onward, type = self.fresh(), index.split()[0]
        cases = " ".join(f"{type} {position}, label %{block}" for position, block in enumerate(blocks))
        self.lines.append(f"switch {index}, label %{onward} [{cases}]\n{onward}:")

    def leave_if(self, condition: str, block: str, *, holds: bool = True) -> None:
        onward = self.fresh()
        yes, no = (block, onward) if holds else (onward, block)
        self.lines.append(f"br i1 {condition}, label %{yes}, label %{no}\n{onward}:")
