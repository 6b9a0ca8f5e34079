"""A thread's state, as the translated code sees it."""

from soac.runtime.native.listing import Listing
from soac.runtime.native.words import Record
from soac.runtime.vgpu.machine.state import Group, Launch, Stop, Thread
from soac.runtime.vgpu.ptx import U64, Line, Register, Type, Variable
from soac.runtime.vgpu.translate.values import Value, llvm_type

_POINTERS: dict[type[Record], str] = {Thread: "%thread", Group: "%group", Launch: "%launch"}


class Frame:
    """Registers, and the places at which a thread can stop and resume.

    Between one label or stop and the next, registers are LLVM values. Only those that some block reads before it
    writes them get a slot in memory. With no phi nodes, the code needs no optimiser and compiles in linear time.
    """

    def __init__(self, code: Listing, start: Line) -> None:
        self.code = code
        self.words = 0
        self.sites = [start]
        self._slots: dict[Register | Variable, int] = {}
        self._known: dict[Register, Value] = {}
        self._writes: list[tuple[int, Register, Value]] = []
        self._resumes: list[int] = []

    def site(self, line: Line) -> int:
        """A number by which the machine can name this line."""
        self.sites.append(line)
        return len(self.sites) - 1

    def get(self, register: Register) -> Value:
        if register not in self._known:
            self._known[register] = self.load(self.slot(register), register.type)
        return self._known[register]

    def set(self, register: Register, value: Value) -> None:
        self._known[register] = value
        self._writes.append((len(self.code.lines), register, value))
        self.code.do("")

    def slot(self, owner: Register | Variable, offset: int = 0) -> str:
        if owner not in self._slots:
            self._slots[owner] = 8 * self.words
            self.words += -(-(owner.size * 8 if isinstance(owner, Variable) else owner.type.bits) // 64)
        return self.pointer("%frame", self._slots[owner] + offset)

    def join(self, block: str) -> None:
        """Start a block that can be reached from elsewhere."""
        self.code.enter(block)
        self._known = {}

    def halt(self, why: Stop, line: Line) -> None:
        """Return to the scheduler for good."""
        self.set_field("resume", self.site(line))
        self.code.leave(f"ret i64 {why:d}")

    def stop(self, why: Stop, line: Line, *, only_if: Value | None = None) -> None:
        """Return to the scheduler, and go on from here when it next runs this thread."""
        site = self.site(line)
        if only_if is not None:
            self.code.leave_if(only_if.text, f"resume{site}", holds=False)
        self.set_field("resume", site)
        self.code.leave(f"ret i64 {why:d}")
        self._resumes.append(site)
        self.join(f"resume{site}")

    def pointer(self, base: str, offset: int) -> str:
        return self.code.let(f"getelementptr i8, ptr {base}, i64 {offset}") if offset else base

    def load(self, pointer: str, type: Type = U64) -> Value:
        return Value(self.code, type, self.code.let(f"load {llvm_type(type)}, ptr {pointer}, align 1"))

    def store(self, pointer: str, value: Value) -> None:
        self.code.do(f"store {value}, ptr {pointer}, align 1")

    def field(self, record: type[Record], name: str) -> Value:
        return self.load(self.pointer(_POINTERS[record], getattr(record, name).offset))

    def set_field(self, name: str, value: Value | int) -> None:
        word = value.to(U64) if isinstance(value, Value) else Value(self.code, U64, str(value))
        self.store(self.pointer("%thread", getattr(Thread, name).offset), word)

    def finish(self) -> str:
        """The text of the module."""
        lines = self.code.lines
        for position, register, value in self._writes:
            if register in self._slots:
                lines[position] = (
                    f"%slot{position} = getelementptr i8, ptr %frame, i64 {self._slots[register]}\n"
                    f"store {value}, ptr %slot{position}, align 1"
                )
        prologue = [
            f"%{name}.field = getelementptr i8, ptr %thread, i64 {getattr(Thread, name).offset}\n"
            f"%{name} = load {'i64' if name == 'resume' else 'ptr'}, ptr %{name}.field"
            for name in ("launch", "group", "frame", "trips", "resume")
        ]
        cases = " ".join(f"i64 {site}, label %resume{site}" for site in self._resumes)
        return "\n".join(
            [
                *self.code.declarations.values(),
                "define i64 @step(i64 %self) nounwind {",
                "%thread = inttoptr i64 %self to ptr",
                *prologue,
                f"switch i64 %resume, label %start [{cases}]",
                "start:",
                *lines,
                "unreachable",
                "}",
            ]
        )
