"""How far the values in a proof lie from the verifier's own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import kernel, step

NO_MATCH = 2.0**64  # the mean and median when no exponent agrees

Array = NDArray[Any]


@step
def _nth_smallest(errors: Array, n: int, bits: int) -> int:
    """From 0, found bit by bit. Entries of 2**bits or more are never reached."""
    found = 0
    for bit in range(bits - 1, -1, -1):
        trial, below = np.int32(found | (1 << bit)), 0
        for i in range(len(errors)):
            below += errors[i] < trial
        found = int(trial) if below <= n else found
    return found


@kernel
def compare(own: Array, claimed: Array, mantissa_bits: int, counts: Array, sizes: Array) -> None:
    """Fill `counts` with exponent and sign mismatches, and `sizes` with the mean and median."""
    n_blocks, k = own.shape
    sign, mantissa = 1 << (8 * own.itemsize - 1), (1 << mantissa_bits) - 1
    exponent = sign - 1 - mantissa
    errors = np.empty(k, np.int32)
    for b in range(n_blocks):
        n = signs = total = 0
        for i in range(k):
            ours, theirs = np.int64(own[b, i]), np.int64(claimed[b, i])
            agrees = (ours ^ theirs) & exponent == 0
            error = abs((ours & mantissa) - (theirs & mantissa))
            errors[i] = error if agrees else mantissa + 1
            n += agrees
            signs += agrees & ((ours ^ theirs) & sign != 0)
            total += error * agrees
        counts[b, 0], counts[b, 1] = k - n, signs
        sizes[b, 0] = total / n if n else NO_MATCH
        sizes[b, 1] = _nth_smallest(errors, n // 2, mantissa_bits) if n else NO_MATCH
