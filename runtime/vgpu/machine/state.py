"""The records that the machine, translated kernels and the host share."""

from enum import IntEnum
from typing import Annotated

from soac.runtime.native.words import Array, Record, record

LANE_BITS, THREAD_BITS = 5, 10
"""A thread is named by one word, `who`: its group's number, counted from 1, above its index in the group."""
SCOPE_MASK, MODE_SHIFT, SITE_SHIFT, TIME_SHIFT = 3, 2, 5, 28
"""An access is described by one word, `deed`. From the top: its time, its site, its `Mode` and its `Scope`."""
KNOWN, HEARD, RELEASED, VIEW = 0, 1, 3, 5
"""The places in a thread's view, and its length. `HEARD` and `RELEASED` are for the group, and then for the device."""
LANES = 32
ALL_LANES = 2**LANES - 1
BARRIERS = 16
POLLS = 16
WINDOW_BITS = 56
"""The generic address of a shared or local byte has its `Space` above this many bits."""
POISON = 0xCD
"""Repeated, it is far from zero in every integer and float type."""
MIX = 0x9E3779B97F4A7C15
"""An odd multiplier that scatters bits: 2^64 over the golden ratio."""


class Space(IntEnum):
    GLOBAL = 0
    SHARED = 1
    LOCAL = 2
    CONST = 3
    GENERIC = 4


class Mode(IntEnum):
    READ = 0
    POLL = 1
    WRITE = 2
    ATOMIC = 3
    EXCHANGE = 4


class Scope(IntEnum):
    """The threads for which an access is atomic, or a fence gives order. A plain access has none."""

    NONE = 0
    GROUP = 1
    DEVICE = 2


class Content(IntEnum):
    """What a region holds. Reading a table or a constant is not global traffic."""

    DATA = 0
    TABLE = 1
    CONSTANT = 2


class Stop(IntEnum):
    """Why a thread hands control back. From `ACTIVE_MASK` on, it waits for other lanes."""

    EXIT = 0
    TRAP = 1
    YIELD = 2
    OUT_OF_FUEL = 3
    ACTIVE_MASK = 4
    BARRIER = 5
    ARRIVE = 6
    SYNC = 7
    SHUFFLE = 8
    BALLOT = 9
    MATCH = 10
    ADD = 11
    MIN = 12
    MAX = 13
    AND = 14
    OR = 15
    XOR = 16


class Fault(IntEnum):
    NONE = 0
    OUTSIDE = 1
    MISALIGNED = 2
    READ_ONLY = 3
    TRAP = 4
    NOT_IN_MASK = 5
    BAD_BARRIER = 6
    STUCK = 7
    SPINNING = 8
    NO_MEMORY = 9
    RACE = 10
    UNDEFINED = 11
    UNDEFINED_VALUE = 12
    OTHER_BARRIER = 13
    BYPASSED = 14


@record
class Finding(Record):
    """A fault: who did what, and who else had a part in it."""

    fault: int
    who: int
    deed: int
    other_who: int
    other_deed: int
    space: int
    size: int
    address: int


@record
class Knowledge(Record):
    """A set of accesses: those of two parts, and some by one group."""

    newer: "Knowledge | None"
    older: "Knowledge | None"
    group: int
    group_met: int  # all of the group's before this time,
    warp: int
    warp_met: int  # all of this warp's before this time,
    lanes: int
    time: int  # and all of these lanes' before this time. No part knows of a later one,
    foreign_time: int  # nor of one by another group that is later than this.
    search: int  # the last that came by, and the part at which it looks next
    pending: "Knowledge | None"


@record
class Message(Record):
    host: int
    group: int
    knowledge: Knowledge | None
    next: "Message | None"


@record
class Plane(Record):
    """Its cells follow it. Each stands for `1 << shift` bytes."""

    shift: int


@record
class Cell(Record):
    who: int
    deed: int
    second_who: int
    second_deed: int


@record
class Region(Record):
    start: int
    end: int
    content: int
    defined: int  # a byte for each of its own, 1 once that has been written
    shadow: int


@record
class Thread(Record):
    launch: "Launch"
    group: "Group"
    warp: "Warp"
    frame: Array[int]  # registers that outlive a block
    trips: Array[int]  # for each loop, a number that names the current iteration
    local: int
    origins: int  # a word for each byte of that, or 0 while all are defined
    resume: int  # the site at which it stopped, or 0 at the start
    fuel: int  # loop iterations until it must let others run
    who: int
    view: Annotated[Array[Knowledge | None], VIEW]
    last_site: int  # of an access
    hoisted: int  # the size of each element, if its next load may be of undefined ones
    undefined: int  # a bit for each that then was
    lane: int
    x: int
    y: int
    z: int
    # What it brings to a warp operation or a barrier, and what it takes away.
    stop: int
    meeting: int  # the instruction's number among those that threads must not skip, or 0
    mask: int
    value: int
    target: int  # a shuffle's source lane, or a barrier's number
    expected: int  # threads that a barrier waits for; 0 means all
    result: int
    members: int  # the lanes of a warp operation as a mask, or a barrier's threads as a count
    # What tells spinning from working.
    last_read: int
    last_frame: int
    has_spun: int
    poll_count: int
    polled: Annotated[Array[int], POLLS]
    seen: Annotated[Array[int], POLLS]


@record
class Request(Record):
    """One warp-level access: the lanes that have so far executed one instruction in one iteration."""

    warp: "Warp"
    site: int
    trip: int
    space: int
    size: int
    lanes: int
    bucket: int
    next_in_bucket: "Request | None"
    next: "Request | None"
    addresses: Annotated[Array[int], LANES]


@record
class Warp(Record):
    index: int
    alive: int  # this and the next two are masks of lanes
    ready: int
    waiting: int
    met: int  # when all of it last synchronised
    requests: Request | None
    request_count: int
    request_limit: int
    threads: Annotated[Array[Thread], LANES]


@record
class Barrier(Record):
    arrived: int  # a count of warps
    blocked: int  # a mask of warps
    expected: int
    threads: int
    votes: int
    first: Thread
    view: Annotated[Array[Knowledge | None], VIEW]


@record
class Group(Record):
    x: int
    y: int
    z: int
    shared: int
    defined: int
    shadow: int
    met: int  # when all of it last passed a barrier
    alive: int  # this and the next are masks of warps
    ready: int
    wake: int
    warps: Annotated[Array[Warp], 32]
    barriers: Annotated[Array[Barrier], BARRIERS]


@record
class Launch(Record):
    # Set by the host.
    step: int  # the kernel: it runs a thread until its next `Stop`
    parameters: int
    grid_x: int
    grid_y: int
    grid_z: int
    block_x: int
    block_y: int
    block_z: int
    frame_words: int
    trip_words: int
    shared_map: int  # a byte for each address of the space, non-zero inside a variable
    shared_span: int
    dynamic_start: int
    dynamic_size: int
    local_map: int
    local_span: int
    regions: int  # sorted
    region_count: int
    passed: int  # for each site, a bit for each meeting that lies behind it for good
    passed_width: int
    resident: int
    next_group: int
    group_stride: int
    random: int
    # The counters.
    bytes_read: int
    bytes_written: int
    sectors: int
    bank_conflicts: int
    global_atomics: int
    barriers: int
    # The first fault, and the first read of undefined memory, which may yet turn out to be half of a race.
    fault: int
    finding: Finding
    suspicion: Finding
    # The current access.
    space: int
    size: int
    address: int
    # The machine's own.
    heap: int
    spare: int  # what is left of the block that is being carved
    spare_size: int
    now: int
    searches: int
    has_knowledge: int
    messages: Array[Message | None]
    updated: int  # where the running thread's atomic may have left a message
    updated_size: int
    updated_scope: int
    before_update: int
    groups: Array[Group]
    unstarted: int
    threads: int
    warps: int
    clock: int
    idle_polls: int
    idle_turns: int
    is_contended: int  # whether an atomic has been repeated in vain
    written: int
    written_size: int
    overwritten: int
    scratch: int
    buckets: Array[Request | None]
    spare_requests: Request | None
    recent_regions: Annotated[Array[Region | None], 64]
    bank_depths: Annotated[Array[int], LANES]
