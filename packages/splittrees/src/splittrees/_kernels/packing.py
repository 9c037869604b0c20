"""Bit matrices, and the merging of equal rows."""

import numpy as np
from numpy.typing import NDArray

from .compiling import allocating_kernel, small_step, step
from .layout import Words
from .machine import LANES, load, store


@small_step
def scramble(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return word ^ (word >> np.uint64(32))


@step
def transpose_block(words: Words, row: int, first: int) -> None:
    """Transpose the 64 by 64 bits of `words[row, first : first + 64]` in place.

    Each round exchanges the off-diagonal quarters of squares half as wide as the last round's.
    """
    for size, low in ((32, 0xFFFFFFFF), (16, 0xFFFF0000FFFF), (8, 0xFF00FF00FF00FF)):
        for pair in range(0, 32, LANES):
            i = first + pair + (pair & -size)
            a, b = load(words, (row, i)), load(words, (row, i + size))
            moved = ((a >> size) ^ b) & low
            store(words, (row, i), a ^ (moved << size))
            store(words, (row, i + size), b ^ moved)
    for size, low in ((4, 0x0F0F0F0F0F0F0F0F), (2, 0x3333333333333333), (1, 0x5555555555555555)):
        for pair in range(32):
            j, shift = np.uint64(first + pair + (pair & -size)), np.uint64(size)
            moved = ((words[row, j] >> shift) ^ words[row, j + shift]) & np.uint64(low)
            words[row, j] ^= moved << shift
            words[row, j + shift] ^= moved


@allocating_kernel
def transpose_bits(matrix: Words, n_columns: int) -> Words:
    """From bits `[row, word of columns]` to `[column, word of rows]`."""
    n_rows = len(matrix)
    result = np.empty((n_columns, (n_rows + 63) // 64), np.uint64)
    block = np.empty((1, 64), np.uint64)
    for row in range(0, n_rows, 64):
        for column in range(0, n_columns, 64):
            for i in range(64):
                block[0, i] = matrix[row + i, column // 64] if row + i < n_rows else np.uint64(0)
            transpose_block(block, 0, 0)
            for i in range(min(64, n_columns - column)):
                result[column + i, row // 64] = block[0, i]
    return result


@small_step
def _same_row(rows: Words, a: int, b: int) -> bool:
    difference = np.uint64(0)
    for word in range(rows.shape[1]):
        difference |= rows[a, word] ^ rows[b, word]
    return bool(difference == 0)


@allocating_kernel
def group_equal_rows(rows: Words) -> NDArray[np.int64]:
    """For each row, the index of the first row equal to it."""
    size = 64
    while size < 2 * len(rows):
        size *= 2
    slots = np.empty(size, np.int32)
    slots[:] = -1
    first = np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        key = np.uint64(0)
        for word in range(rows.shape[1]):
            key = scramble(key ^ rows[row, word])
        slot = np.int64(key) & (size - 1)
        while slots[slot] >= 0 and not _same_row(rows, slots[slot], row):
            slot = (slot + 1) & (size - 1)
        if slots[slot] < 0:
            slots[slot] = row
        first[row] = slots[slot]
    return first
