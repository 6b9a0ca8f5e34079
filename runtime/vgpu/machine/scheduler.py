"""Runs a launch's threads in an order that the seed picks.

A few groups are resident at once. One of them gets a burst of turns; in a turn, the ready lanes of one warp each
run to their next stop, in a shuffled order. Now and then some lanes miss a turn, or a group sleeps for long enough
that every other overtakes it.
"""

from ctypes import sizeof
from typing import cast

from soac.runtime.native.words import Array
from soac.runtime.vgpu.machine.collectives import meet, open_if_complete
from soac.runtime.vgpu.machine.divergence import blame_waiting
from soac.runtime.vgpu.machine.faults import fail
from soac.runtime.vgpu.machine.heap import allocate
from soac.runtime.vgpu.machine.local import clear_local
from soac.runtime.vgpu.machine.order import forget, pool
from soac.runtime.vgpu.machine.primitives import call, fill, lowest_bit
from soac.runtime.vgpu.machine.progress import FUEL, is_hopeless, progress, refuel, review_write
from soac.runtime.vgpu.machine.races import shadow_size
from soac.runtime.vgpu.machine.signals import review_update
from soac.runtime.vgpu.machine.state import (
    ALL_LANES,
    BARRIERS,
    LANES,
    POISON,
    THREAD_BITS,
    Barrier,
    Fault,
    Group,
    Launch,
    Request,
    Stop,
    Thread,
    Warp,
)
from soac.runtime.vgpu.machine.traffic import BUCKETS, settle, tidy

BURSTS_PER_CALL = 1024
"""Then Python gets a chance to see Ctrl-C."""


def draw(launch: Launch, bound: int) -> int:
    """A random number below `bound`, from the high bits of Knuth's 64-bit congruential generator."""
    launch.random = launch.random * 6364136223846793005 + 1442695040888963407
    return (launch.random >> 32 & 0xFFFFFFFF) * bound >> 32 & 0xFFFFFFFF


def begin(launch: Launch) -> None:
    launch.threads = launch.block_x * launch.block_y * launch.block_z
    launch.warps = (launch.threads + LANES - 1) // LANES
    launch.unstarted = launch.grid_x * launch.grid_y * launch.grid_z
    launch.scratch = allocate(launch, 64)
    launch.buckets = cast(Array[Request | None], allocate(launch, 8 * BUCKETS))
    launch.groups = cast(Array[Group], allocate(launch, 8 * launch.resident))
    for slot in range(launch.resident):
        group = build_group(launch)
        if launch.fault:
            return
        launch.groups[slot] = group
        start(launch, group)


def build_group(launch: Launch) -> Group:
    """A group's records and memory, in one block. Later groups reuse them."""
    thread_size = sizeof(Thread) + 8 * (launch.frame_words + launch.trip_words) + launch.local_span
    fixed_size = sizeof(Group) + BARRIERS * sizeof(Barrier) + launch.warps * sizeof(Warp)
    shared_size = 2 * launch.shared_span + shadow_size(launch.shared_span)
    free = allocate(launch, fixed_size + shared_size + launch.threads * thread_size)
    group = cast(Group, free)
    if not group:
        return group
    group.shared = free + sizeof(Group)
    group.defined = group.shared + launch.shared_span
    group.shadow = group.defined + launch.shared_span
    free = group.shared + shared_size
    for number in range(BARRIERS):
        group.barriers[number] = cast(Barrier, free)
        free += sizeof(Barrier)
    for index in range(launch.warps):
        group.warps[index] = cast(Warp, free)
        group.warps[index].index = index
        free += sizeof(Warp)
    for index in range(launch.threads):
        thread = cast(Thread, free)
        thread.launch = launch
        thread.group = group
        thread.warp = group.warps[index // LANES]
        thread.lane = index % LANES
        thread.warp.threads[thread.lane] = thread
        thread.x = index % launch.block_x
        thread.y = index // launch.block_x % launch.block_y
        thread.z = index // launch.block_x // launch.block_y
        thread.trips = cast(Array[int], free + sizeof(Thread))
        thread.frame = cast(Array[int], free + sizeof(Thread) + 8 * launch.trip_words)
        free += thread_size
        thread.local = free - launch.local_span
    return group


def start(launch: Launch, group: Group) -> None:
    index = launch.next_group
    first = index + 1 << THREAD_BITS
    launch.next_group = (index + launch.group_stride) % (launch.grid_x * launch.grid_y * launch.grid_z)
    launch.unstarted -= 1
    group.x = index % launch.grid_x
    group.y = index // launch.grid_x % launch.grid_y
    group.z = index // launch.grid_x // launch.grid_y
    group.alive = group.ready = (1 << launch.warps) - 1
    fill(group.shared, POISON, launch.shared_span)
    fill(group.defined, 0, launch.shared_span)
    fill(group.barriers[0], 0, BARRIERS * sizeof(Barrier))
    for index in range(launch.threads):
        warp = group.warps[index // LANES]
        warp.alive = warp.ready = (2 << index % LANES) - 1
        thread = warp.threads[index % LANES]
        thread.who = first | index
        thread.resume = thread.last_site = thread.poll_count = thread.has_spun = 0
        forget(thread.view)
        thread.fuel = FUEL
        if launch.local_span:
            clear_local(thread)


def advance(launch: Launch) -> bool:
    """Run for a while, and say whether there is more to do."""
    for _ in range(BURSTS_PER_CALL):
        if launch.fault or not launch.resident:
            return False
        launch.clock += 1
        slot = draw(launch, launch.resident)
        group = launch.groups[slot]
        if group.wake > launch.clock:
            continue
        burst(launch, group)
        if group.alive:
            if not draw(launch, 128):
                group.wake = launch.clock + draw(launch, 32 * launch.resident)
        elif launch.unstarted:
            start(launch, group)
        else:
            launch.resident -= 1
            launch.groups[slot] = launch.groups[launch.resident]
    return True


def burst(launch: Launch, group: Group) -> None:
    for _ in range(1 + draw(launch, 4 * launch.warps)):
        skipped = draw(launch, launch.warps)
        warp = group.warps[lowest_bit(group.ready >> skipped << skipped or group.ready)]
        idle_before = launch.idle_polls
        turn(launch, group, warp)
        while keeps_its_turn(launch, warp):
            turn(launch, group, warp)
        if launch.fault or not group.alive:
            return
        if not group.ready:
            blame_waiting(launch, group)
            return
        if launch.idle_polls > idle_before:
            if is_hopeless(launch) and warp.alive:
                spinner = warp.threads[lowest_bit(warp.ready or warp.alive)]
                fail(spinner, Fault.SPINNING, spinner.resume)
            return


def keeps_its_turn(launch: Launch, warp: Warp) -> int:
    """A warp that may hold a lock mostly runs on. Else every other warp would spin between any two of its steps."""
    return launch.is_contended and launch.idle_turns < 12 and warp.ready and not launch.fault and draw(launch, 256)


def turn(launch: Launch, group: Group, warp: Warp) -> None:
    launch.idle_turns += 1
    lanes = warp.ready if draw(launch, 8) else warp.ready & draw(launch, ALL_LANES)
    all_have_run = lanes == warp.ready
    lane = draw(launch, LANES)
    stride = draw(launch, LANES) | 1
    while lanes and not launch.fault:
        lane = lane + stride & LANES - 1
        if lanes >> lane & 1:
            lanes ^= 1 << lane
            step(launch, warp, warp.threads[lane])

    meet(launch, group, warp, all_have_run or not warp.ready)
    tidy(launch, warp)
    if not warp.ready:
        group.ready &= ~(1 << warp.index)
    if not warp.alive:
        settle(launch, warp, 0)
        group.alive &= ~(1 << warp.index)
        for number in range(BARRIERS):
            open_if_complete(launch, group, group.barriers[number])


def step(launch: Launch, warp: Warp, thread: Thread) -> None:
    stop = thread.stop = call(thread, launch.step)
    review_write(launch)
    if launch.updated:
        review_update(launch, thread)
    bit = 1 << thread.lane
    if stop >= Stop.ACTIVE_MASK:
        warp.ready ^= bit
        warp.waiting |= bit
        if not thread.mask & bit:
            fail(thread, Fault.NOT_IN_MASK, thread.resume)
    elif stop == Stop.EXIT:
        warp.ready ^= bit
        warp.alive ^= bit
        pool(launch, thread.group.barriers[0].view, warp, bit)
        progress(launch)
    elif stop == Stop.OUT_OF_FUEL:
        refuel(thread)
    elif stop == Stop.TRAP:
        fail(thread, Fault.TRAP, thread.resume)
