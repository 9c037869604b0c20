"""The k largest magnitudes of each block, in one pass over memory.

Values are unsigned bit patterns of 16 or 32 bits. Without the sign bit, they order as their
magnitudes do. The pass takes the maximum of each group of 64. At least k values reach the k-th
largest of those maxima, so only the few groups that reach it are read again.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from . import kernel, step

GROUP = 64  # one bit of a mask for each value
PAGE, CACHE_LINE = 4096, 64  # bytes

Words = NDArray[Any]


def _address(context: Any, builder: Any, array_type: Any, array: Any, start: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [start])


def _prefetch(builder: Any, address: Any, n_bytes: int) -> None:
    """Ask for what lies a page ahead, where the processor does not look. It cannot fault."""
    int32, first = ir.IntType(32), builder.bitcast(address, cgutils.voidptr_t)
    shape = ir.FunctionType(ir.VoidType(), [first.type, int32, int32, int32])
    prefetch = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
    for offset in range(PAGE, PAGE + n_bytes, CACHE_LINE):
        line = builder.gep(first, [int32(offset)])
        builder.call(prefetch, [line, int32(0), int32(3), int32(1)])  # to read, keep, as data


def _load_magnitudes(context: Any, builder: Any, array_type: Any, array: Any, start: Any) -> Any:
    """A group as one LLVM vector, which is lowered to whatever SIMD the processor has."""
    bits = array_type.dtype.bitwidth
    vector = ir.VectorType(ir.IntType(bits), GROUP)
    first = _address(context, builder, array_type, array, start)
    group = builder.load(builder.bitcast(first, vector.as_pointer()), typ=vector, align=bits // 8)
    return builder.and_(group, ir.Constant(vector, [2 ** (bits - 1) - 1] * GROUP))


@intrinsic  # type: ignore[untyped-decorator]
def _group_maximum(_: Any, words: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, __: Any, args: Any) -> Any:
        n_bytes = GROUP * words.dtype.bitwidth // 8
        _prefetch(builder, _address(context, builder, words, *args), n_bytes)
        group = _load_magnitudes(context, builder, words, *args)
        shape = ir.FunctionType(group.type.element, [group.type])
        name = f"llvm.vector.reduce.umax.v{GROUP}{group.type.element}"
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), [group])

    return words.dtype(words, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def _group_mask(_: Any, words: Any, start: Any, bound: Any) -> Any:
    """Bit i tells whether the magnitude of `words[start + i]` reaches `bound`."""

    def emit(context: Any, builder: Any, __: Any, args: Any) -> Any:
        group = _load_magnitudes(context, builder, words, *args[:2])
        lane = builder.insert_element(group, args[2], ir.IntType(32)(0))
        bounds = builder.shuffle_vector(lane, lane, ir.VectorType(ir.IntType(32), GROUP)(None))
        return builder.bitcast(builder.icmp_unsigned(">=", group, bounds), ir.IntType(GROUP))

    return types.int64(words, types.intp, words.dtype), emit


@intrinsic  # type: ignore[untyped-decorator]
def _lowest_bit(_: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def _bit_count(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@step
def _count_reaching(padded: Words, n: int, bound: int) -> int:
    count = 0
    for start in range(0, n, GROUP):
        count += _bit_count(_group_mask(padded, start, bound))
    return count


@step
def _kth_largest(padded: Words, n: int, k: int) -> int:
    """Of the first n magnitudes, by bisection; 0 if n < k. It zeroes the group after them."""
    for i in range(GROUP):
        padded[n + i] = 0
    if n < k:
        return 0
    high = 0
    for start in range(0, n, GROUP):
        high = max(high, _group_maximum(padded, start))
    # Activations span few powers of two, so step down from the top before halving.
    reach = (1 << (8 * padded.itemsize - 9)) - 1
    low = max(high - reach, 0)
    while _count_reaching(padded, n, low) < k:
        high, reach = low - 1, 4 * reach
        low = max(high - reach, 0)
    while low < high:
        middle = (low + high + 1) >> 1
        is_reached = _count_reaching(padded, n, middle) >= k
        low, high = middle if is_reached else low, high if is_reached else middle - 1
    return low


@step
def _gather(block: Words, maxima: Words, bound: int, k: int, places: Words, found: Words) -> int:
    """List, in order, the values above `bound` and enough of those at it. Returns how many."""
    n_groups, count = len(block) // GROUP, 0
    for first in range(0, n_groups, GROUP):
        groups = _group_mask(maxima, first, bound)
        while groups and first + _lowest_bit(groups) < n_groups:
            start = (first + _lowest_bit(groups)) * GROUP
            groups &= groups - 1
            # Once there are k, a later tie cannot win. This bounds the list in a block of zeros.
            members = _group_mask(block, start, bound + (count >= k))
            while members:
                place = np.uint64(start + _lowest_bit(members))
                members &= members - 1
                places[np.uint64(count)], found[np.uint64(count)] = place, block[place]
                count += 1
    for rest in range(n_groups * GROUP, len(block)):
        places[count], found[count] = rest, block[rest]
        count += 1
    return count


@step
def _keep_largest(places: Words, found: Words, count: int, k: int) -> None:
    """Move the k largest candidates to the front. Of those that tie, the first ones stay."""
    edge = _kth_largest(found, count, k)
    ties_left = k - _count_reaching(found, count, edge + 1)
    unsigned, kept = (1 << (8 * found.itemsize - 1)) - 1, 0
    for i in range(count):
        places[np.uint64(kept)], found[np.uint64(kept)] = places[i], found[i]
        magnitude = np.int64(found[i]) & unsigned
        ties_left -= magnitude == edge
        kept += (magnitude > edge) | ((magnitude == edge) & (ties_left >= 0))


@kernel
def select(words: Words, edges: Words, indices: Words, values: Words) -> None:
    """Block b is `words[edges[b]:edges[b + 1]]`. Fills `indices` and `values`, each [blocks, k]."""
    n_blocks, k = indices.shape
    longest = 0
    for b in range(n_blocks):
        longest = max(longest, edges[b + 1] - edges[b])
    maxima = np.empty(longest // GROUP + GROUP, words.dtype)
    room = k + (k + 3) * GROUP  # under k groups exceed the bound; then ties, the rest and padding
    places, found = np.empty(room, np.uint32), np.empty(room, words.dtype)
    for b in range(n_blocks):
        block = words[edges[b] : edges[b + 1]]
        n_groups = len(block) // GROUP
        for group in range(n_groups):
            maxima[group] = _group_maximum(block, group * GROUP)
        count = _gather(block, maxima, _kth_largest(maxima, n_groups, k), k, places, found)
        _keep_largest(places, found, count, k)
        for i in range(k):
            indices[b, i], values[b, i] = places[i], found[i]
