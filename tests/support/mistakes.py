"""Mistakes that people make in GPU kernels. Each function gives the faulty kernel if `wrong`, and else the right one.

`wrong` is a constant to Numba, so only one form is compiled. The lines that a report must name end in `# <`.
"""

from dataclasses import dataclass

import numpy as np
from numba import from_dtype, int32, int64

from soac.runtime import vgpu
from soac.runtime.numba_compiler import cuda

X = np.arange(256) ** 2 % 101 + 1
ALL = 0xFFFFFFFF
MISTAKES = {}


@dataclass(frozen=True)
class Trial:
    """A launch of `kernel(out, *args)`, which should leave `want` in `out`."""

    kernel: object
    grid: object
    block: object
    want: np.ndarray
    args: tuple = (X,)
    shared: int = 0

    def run(self, seed):
        out = np.zeros_like(self.want)
        args = [x.copy() if isinstance(x, np.ndarray) else x for x in self.args]
        vgpu.launch(self.kernel, self.grid, self.block, out, *args, shared=self.shared, seed=seed)
        return out


def mistake(error, words):
    """`words` is a pattern that the report must hold."""
    return lambda make: MISTAKES.setdefault(make.__name__, (make, error, words))


def zeros(n=1):
    return np.zeros(n, np.int64)


def total(x):
    return np.array([x.sum()])


# Addresses


@mistake(vgpu.OutOfBounds, r"writes 8 bytes of global memory at \w+\[100\] of shape")
def guard_lets_one_more_thread_through(wrong):
    @cuda.jit
    def double(out, x):
        i = cuda.grid(1)
        if (i <= len(out)) if wrong else (i < len(out)):
            out[i] = 2 * x[i]  # <

    return Trial(double, 2, 64, 2 * X[:100])


@mistake(vgpu.OutOfBounds, "reads 8 bytes of global memory")
def rows_and_columns_are_confused(wrong):
    @cuda.jit
    def transpose(out, x):
        i, j = cuda.grid(2)
        row, column = (i, j) if wrong else (j, i)
        if i < out.shape[0] and j < out.shape[1]:
            value = x[row, column]  # <
            out[i, j] = value

    return Trial(transpose, (2, 2), (16, 16), X.reshape(8, 32).T.copy(), (X.reshape(8, 32),))


@mistake(vgpu.OutOfBounds, "writes 8 bytes of shared memory at offset 512")
def tile_has_no_room_for_its_halo(wrong):
    size = 64 if wrong else 65

    @cuda.jit
    def differences(out, x):
        t, tile = cuda.threadIdx.x, cuda.shared.array(size, int64)
        for i in range(t, len(out) + 1, 64):
            tile[i] = x[i]  # <
        cuda.syncthreads()
        out[t] = tile[t + 1] - tile[t]

    return Trial(differences, 1, 64, np.diff(X[:65]))


@mistake(vgpu.OutOfBounds, "dynamic shared memory of 64 bytes")
def dynamic_shared_memory_is_sized_in_elements(wrong):
    @cuda.jit
    def reverse(out, x):
        t, tile = cuda.threadIdx.x, cuda.shared.array(0, int64)
        tile[t] = x[t]  # <
        cuda.syncthreads()
        out[t] = tile[63 - t]

    return Trial(reverse, 1, 64, X[63::-1].copy(), shared=64 if wrong else 64 * 8)


@mistake(vgpu.OutOfBounds, "writes 8 bytes of local memory")
def stack_is_too_shallow(wrong):
    depth = 6 if wrong else 7

    @cuda.jit
    def mirror_bits(out, x):
        t, stack, top = cuda.threadIdx.x, cuda.local.array(depth, int64), 0
        rest = x[t]
        while rest:
            stack[top] = rest & 1  # <
            top, rest = top + 1, rest >> 1
        for j in range(top):
            out[t] = 2 * out[t] + stack[j]

    return Trial(mirror_bits, 1, 32, np.array([int(f"{x:b}"[::-1], 2) for x in X[:32]]))


@mistake(vgpu.OutOfBounds, "offset 32 of local_array_. of 32 bytes")
def local_array_runs_into_the_next(wrong):
    @cuda.jit
    def weigh(out, x, count):
        t, window, weights = cuda.threadIdx.x, cuda.local.array(4, int64), cuda.local.array(4, int64)
        for j in range(4):
            weights[j] = j + 1
        for j in range(count + wrong):
            window[j] = x[t + j]  # <
        out[t] = window[t % 4] * weights[t % 4]

    lanes = np.arange(32)
    return Trial(weigh, 1, 32, X[lanes + lanes % 4] * (lanes % 4 + 1), (X, 4))


@mistake(vgpu.OutOfBounds, "of local_array_. of 512 bytes")
def row_of_a_local_array_is_one_too_far(wrong):
    @cuda.jit
    def last_row(out, x, rows):
        t, table, other = cuda.threadIdx.x, cuda.local.array((2, 32), int64), cuda.local.array((2, 32), int64)
        table[rows - 1 + wrong, 31] = x[t]  # <
        other[t % 2, t] = t
        out[t] = table[rows - 1, 31] + other[t % 2, t]

    return Trial(last_row, 1, 32, X[:32] + np.arange(32), (X, 2))


@mistake(vgpu.OutOfBounds, "alignment of 1. In Numba, give it alignment=8")
def shared_records_are_not_aligned(wrong):
    record, alignment = from_dtype(np.dtype([("key", "i4"), ("value", "i4")], align=True)), None if wrong else 8

    @cuda.jit
    def reverse(out, x):
        t, tile = cuda.threadIdx.x, cuda.shared.array(32, record, alignment=alignment)
        tile[t].value = x[t]  # <
        cuda.syncthreads()
        out[t] = tile[31 - t].value

    return Trial(reverse, 1, 32, X[31::-1].copy())


@mistake(vgpu.OutOfBounds, "misaligned for 8 bytes")
def wide_values_follow_an_odd_number_of_narrow_ones(wrong):
    start = 33 if wrong else 34

    @cuda.jit
    def mixed(out, x):
        t, narrow = cuda.threadIdx.x, cuda.shared.array(0, int32)
        wide = narrow[start : start + 66].view(np.int64)
        narrow[t] = t
        wide[t] = x[t]  # <
        cuda.syncthreads()
        out[t] = wide[32 - t] + narrow[32 - t]

    return Trial(mixed, 1, 33, (X[:33] + np.arange(33))[::-1].copy(), shared=400)


# Uninitialised memory


@mistake(vgpu.Uninitialised, "shared memory")
def shared_bins_are_not_cleared(wrong):
    @cuda.jit
    def histogram(out, x):
        t, bins = cuda.threadIdx.x, cuda.shared.array(8, int64)
        if not wrong and t < 8:
            bins[t] = 0
        cuda.syncthreads()
        cuda.atomic.add(bins, x[t] % 8, 1)  # <
        cuda.syncthreads()
        if t < 8:
            out[t] = bins[t]

    return Trial(histogram, 1, 256, np.bincount(X % 8))


@mistake(vgpu.Uninitialised, "shared memory")
def partial_tile_is_not_padded(wrong):
    @cuda.jit
    def add_up(out, x):
        t, tile = cuda.threadIdx.x, cuda.shared.array(64, int64)
        if t < len(x):
            tile[t] = x[t]
        elif not wrong:
            tile[t] = 0
        cuda.syncthreads()
        value = tile[63 - t]  # <
        cuda.atomic.add(out, 0, value)

    return Trial(add_up, 1, 64, total(X[:50]), (X[:50],))


@mistake(vgpu.Uninitialised, "global memory")
def device_array_is_taken_for_zeros(wrong):
    @cuda.jit
    def row_sums(out, x, sums):
        t = cuda.threadIdx.x
        if not wrong:
            sums[t] = 0
        for j in range(x.shape[1]):
            sums[t] += x[t, j]  # <
        out[t] = sums[t]

    return Trial(row_sums, 1, 32, X.reshape(32, 8).sum(1), (X.reshape(32, 8), cuda.Out(zeros(32))))


# Races within a group


@mistake(vgpu.Race, "shared memory")
def no_barrier_between_the_steps_of_a_tree(wrong):
    @cuda.jit
    def add_up(out, x):
        t, tile = cuda.threadIdx.x, cuda.shared.array(256, int64)
        tile[t], reach = x[t], cuda.blockDim.x // 2
        cuda.syncthreads()
        while reach:
            if t < reach:
                other = tile[t + reach]  # <
                tile[t] += other  # <
            if not wrong:
                cuda.syncthreads()
            reach //= 2
        if t == 0:
            out[0] = tile[0]

    return Trial(add_up, 1, 256, total(X))


@mistake(vgpu.Race, "shared memory")
def tile_is_overwritten_while_it_is_read(wrong):
    @cuda.jit
    def reversed_rows(out, x):
        t, tile = cuda.threadIdx.x, cuda.shared.array(64, int64)
        for row in range(len(x)):
            tile[t] = x[row, t]  # <
            cuda.syncthreads()
            value = tile[63 - t]  # <
            out[t] += value
            if not wrong:
                cuda.syncthreads()

    return Trial(reversed_rows, 1, 64, X.reshape(4, 64).sum(0)[::-1].copy(), (X.reshape(4, 64),))


@mistake(vgpu.Race, "shared memory")
def scan_reads_and_writes_in_one_step(wrong):
    @cuda.jit
    def scan(out, x):
        t, tile, reach = cuda.threadIdx.x, cuda.shared.array(128, int64), 1
        tile[t] = x[t]
        while reach < cuda.blockDim.x:
            cuda.syncthreads()
            before = tile[t - reach] if t >= reach else 0  # <
            if not wrong:
                cuda.syncthreads()
            tile[t] += before  # <
            reach *= 2
        out[t] = tile[t]

    return Trial(scan, 1, 128, X[:128].cumsum())


@mistake(vgpu.Race, "writes(.|\n)*wr[io]te")
def every_match_writes_the_answer(wrong):
    @cuda.jit
    def last_even(out, x):
        t = cuda.threadIdx.x
        if x[t] % 2 == 0:
            if wrong:
                out[0] = t  # <
            else:
                cuda.atomic.max(out, 0, t)

    return Trial(last_even, 1, 64, np.flatnonzero(X[:64] % 2 == 0)[-1:])


@mistake(vgpu.Race, "shared memory")
def warp_is_trusted_to_run_in_lockstep(wrong):
    @cuda.jit
    def add_up(out, x):
        t, tile, reach = cuda.threadIdx.x, cuda.shared.array(32, int64), cuda.blockDim.x // 2
        tile[t] = x[t]
        cuda.syncwarp()
        while reach:
            if t < reach:
                other = tile[t + reach]  # <
                tile[t] += other  # <
            if not wrong:
                cuda.syncwarp()
            reach //= 2
        if t == 0:
            out[0] = tile[0]

    return Trial(add_up, 1, 32, total(X[:32]))


@mistake(vgpu.Race, "global memory")
def warp_barrier_stands_in_for_the_groups(wrong):
    @cuda.jit
    def reverse(out, x):
        t = cuda.threadIdx.x
        x[t] *= 2  # <
        cuda.syncwarp() if wrong else cuda.syncthreads()
        value = x[63 - t]  # <
        out[t] = value

    return Trial(reverse, 1, 64, 2 * X[63::-1])


@mistake(vgpu.Race, "shared memory")
def counter_is_read_while_atomics_update_it(wrong):
    @cuda.jit
    def count_odd(out, x):
        t, count = cuda.threadIdx.x, cuda.shared.array(1, int64)
        if t == 0:
            count[0] = 0
        cuda.syncthreads()
        cuda.atomic.add(count, 0, x[t] % 2)  # <
        if not wrong:
            cuda.syncthreads()
        if t == 0:
            out[0] = count[0]  # <

    return Trial(count_odd, 1, 256, total(X % 2))


# Races between groups


@mistake(vgpu.Race, "global memory")
def groups_add_to_the_total_without_an_atomic(wrong):
    @cuda.jit
    def add_up(out, x):
        if wrong:
            out[0] += x[cuda.blockIdx.x]  # <
        else:
            cuda.atomic.add(out, 0, x[cuda.blockIdx.x])

    return Trial(add_up, 8, 1, total(X[:8]))


@mistake(vgpu.Race, "global memory")
def stencil_is_updated_in_place_behind_a_groups_barrier(wrong):
    @cuda.jit
    def pair_sums(out, x):
        i = cuda.grid(1)
        right = x[i + 1]  # <
        cuda.syncthreads()
        out[i] = value = x[i] + right
        if wrong:
            x[i] = value  # <

    return Trial(pair_sums, 2, 64, X[:128] + X[1:129])


def last_group_sums(release=True, acquire=True, narrow=False):
    @cuda.jit
    def add_up(out, x, partial, tickets):
        group = cuda.blockIdx.x
        value = x[2 * group] + x[2 * group + 1]
        partial[group] = value  # <
        if release:
            cuda.threadfence_block() if narrow else cuda.threadfence()
        if cuda.atomic.add(tickets, 0, 1) == cuda.gridDim.x - 1:
            if acquire:
                cuda.threadfence()
            for other in range(cuda.gridDim.x):
                value = partial[other]  # <
                out[0] += value

    return Trial(add_up, 8, 1, total(X[:16]), (X, zeros(8), zeros()))


@mistake(vgpu.Race, "global memory")
def no_fence_before_the_ticket(wrong):
    return last_group_sums(release=not wrong)


@mistake(vgpu.Race, "global memory")
def no_fence_after_the_last_ticket(wrong):
    return last_group_sums(acquire=not wrong)


@mistake(vgpu.Race, "global memory")
def fence_covers_only_the_group(wrong):
    return last_group_sums(narrow=wrong)


def locked_sums(acquire=True, release=True):
    @cuda.jit
    def add_up(out, x, lock):
        value = x[cuda.grid(1)]
        while cuda.atomic.cas(lock, 0, 0, 1) != 0:
            pass
        if acquire:
            cuda.threadfence()
        before = out[0]  # <
        out[0] = before + value  # <
        if release:
            cuda.threadfence()
        cuda.atomic.exch(lock, 0, 0)

    return Trial(add_up, 4, 8, total(X[:32]), (X, zeros()))


@mistake(vgpu.Race, "global memory")
def lock_is_released_without_a_fence(wrong):
    return locked_sums(release=not wrong)


@mistake(vgpu.Race, "global memory")
def lock_is_taken_without_a_fence(wrong):
    return locked_sums(acquire=not wrong)


# Barriers and masks


@mistake(vgpu.Deadlock, "divergent barrier")
def barrier_is_inside_the_guard(wrong):
    @cuda.jit
    def reverse_and_pad(out, x):
        t, tile, value = cuda.threadIdx.x, cuda.shared.array(64, int64), -1
        if t < len(x):
            tile[t] = x[t]
            if wrong:
                cuda.syncthreads()  # <
        if not wrong:
            cuda.syncthreads()
        if t < len(x):
            value = tile[len(x) - 1 - t]
        out[t] = value  # <

    return Trial(reverse_and_pad, 1, 64, np.append(X[39::-1], [-1] * 24), (X[:40],))


@mistake(vgpu.Deadlock, "divergent barrier")
def threads_take_a_loop_with_a_barrier_unequally_often(wrong):
    @cuda.jit
    def strided_sums(out, x):
        t, mine = cuda.threadIdx.x, 0
        for first in range(0, len(x) - t if wrong else len(x), 64):
            mine += x[first + t] if first + t < len(x) else 0
            cuda.syncthreads()  # <
        out[t] = mine  # <

    return Trial(strided_sums, 1, 64, np.append(X[:100], zeros(28)).reshape(2, 64).sum(0), (X[:100],))


@mistake(vgpu.Deadlock, "mask")
def mask_leaves_out_the_lane_that_shuffles(wrong):
    @cuda.jit
    def swap_pairs(out, x):
        t = cuda.threadIdx.x
        mine = x[t]
        other = cuda.shfl_xor_sync(0xFFFF if wrong else ALL, mine, 1)  # <
        out[t] = other

    return Trial(swap_pairs, 1, 32, X[np.arange(32) ^ 1])


@mistake(vgpu.Deadlock, "never arrive")
def full_mask_in_a_branch_that_some_lanes_skip(wrong):
    @cuda.jit
    def swap_pairs(out, x):
        t = cuda.threadIdx.x
        value = x[t]
        if t < 16:
            value = cuda.shfl_xor_sync(ALL if wrong else 0xFFFF, value, 1)  # <
        cuda.syncthreads()  # <
        out[t] = value

    return Trial(swap_pairs, 1, 32, np.append(X[np.arange(16) ^ 1], X[16:32]))


@mistake(vgpu.Uninitialised, "lane|mask")
def value_comes_from_a_lane_outside_the_mask(wrong):
    @cuda.jit
    def add_up(out, x):
        t, reach = cuda.threadIdx.x, 16
        mask = cuda.ballot_sync(ALL, t < len(x))
        if t < len(x):
            mine = x[t]
            while reach:
                other = cuda.shfl_down_sync(mask, mine, reach)  # <
                if wrong or t + reach < len(x):
                    mine += other
                reach //= 2
            if t == 0:
                out[0] = mine  # <

    return Trial(add_up, 1, 32, total(X[:20]), (X[:20],))


# Waiting for ever


@mistake(vgpu.Deadlock, "spins")
def early_return_keeps_the_lock(wrong):
    @cuda.jit
    def largest(out, x, lock):
        value = x[cuda.grid(1)] % 2
        while cuda.atomic.cas(lock, 0, 0, 1) != 0:  # <
            pass
        cuda.threadfence()
        if value > out[0]:
            out[0] = value
        elif wrong:
            return
        cuda.threadfence()
        cuda.atomic.exch(lock, 0, 0)

    return Trial(largest, 2, 4, np.array([1]), (X, zeros()))


@mistake(vgpu.Deadlock, "spins")
def grid_barrier_waits_for_groups_that_cannot_start(wrong):
    @cuda.jit
    def meet(out, arrived):
        cuda.atomic.add(arrived, 0, 1)
        while cuda.atomic.add(arrived, 0, 0) < cuda.gridDim.x:  # <
            pass
        cuda.atomic.add(out, 0, 1)

    return Trial(meet, 500 if wrong else 8, 1, np.array([8]), (zeros(),))
