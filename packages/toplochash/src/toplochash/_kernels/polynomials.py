"""Interpolation and evaluation modulo a prime, for all points of a block at once.

An array's type names its field. float64 holds residues of 65497: a sum of 32768 products is still
exact, so most steps are one fused multiply-add. uint64 holds residues of 2**32 - 5.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from . import ARITHMETIC, kernel, step

SMALL_PRIME, LARGE_PRIME = 65497, 2**32 - 5
SMALLEST_MODULUS = 32769
STRIDE = 8  # terms that are summed between two reductions

Array = NDArray[Any]


def _product(a: Any, b: Any) -> Any:
    """Congruent to a * b, and small enough to be summed."""
    raise NotImplementedError("only kernels call this")


def _reduced(a: Any) -> Any:
    """The residue of such a sum."""
    raise NotImplementedError("only kernels call this")


@overload(_product, jit_options=ARITHMETIC)
def _product_for(a, b):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
    if a == types.float64:
        return lambda a, b: a * b
    # 2**32 is 5 in this field, so the high half folds into the low one.
    return lambda a, b: (a * b >> np.uint64(32)) * np.uint64(5) + (a * b & np.uint64(2**32 - 1))


@overload(_reduced, jit_options=ARITHMETIC)
def _reduced_for(a):  # type: ignore[no-untyped-def]
    if a == types.float64:  # the half keeps the quotient's rounding away from whole numbers
        return lambda a: a - SMALL_PRIME * np.floor(a * (1 / SMALL_PRIME) + 0.5 / SMALL_PRIME)
    return lambda a: a % np.uint64(LARGE_PRIME)


@step
def _multiply(a: Array, b: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = _reduced(_product(a[i], b[i]))


@step
def _scale(a: Array, factors: Array) -> None:
    for i in range(len(a)):
        a[i] = _reduced(_product(a[i], factors[i]))


@step
def _dot(a: Array, b: Array) -> Any:
    total = a.dtype.type(0)
    for i in range(len(a)):
        total += _product(a[i], b[i])
    return _reduced(total)


@step
def _fill_powers(indices: Array, modulus: int, powers: Array) -> None:
    """Row t becomes x**t, for the points x = index mod m."""
    for i in range(len(indices)):
        powers[0, i], powers[1, i] = 1, np.uint32(indices[i] % np.uint32(modulus))
    for t in range(2, STRIDE + 1):
        _multiply(powers[t - 1], powers[1], powers[t])


@step
def _horner(coeffs: Array, powers: Array, out: Array) -> None:
    """Horner's rule in x**STRIDE. `coeffs` is padded with zeros to a multiple of STRIDE."""
    for i in range(len(out)):
        out[i] = 0
    for first in range(len(coeffs) - STRIDE, -1, -STRIDE):
        c0, c1, c2, c3, c4, c5, c6, c7 = _eight(coeffs[first:])
        for i in range(len(out)):
            total = c0 + _product(c1, powers[1, i]) + _product(c2, powers[2, i])
            total += _product(c3, powers[3, i]) + _product(c4, powers[4, i])
            total += _product(c5, powers[5, i]) + _product(c6, powers[6, i])
            total += _product(c7, powers[7, i]) + _product(out[i], powers[STRIDE, i])
            out[i] = _reduced(total)


@step
def _eight(a: Array) -> tuple[Any, ...]:
    """As scalars, which stay in registers."""
    return a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]


@step
def _vanishing(points: Array, prime: Any, out: Array, spare: Array) -> None:
    """M = the product of (x - point), in ascending powers. Both arrays hold k + 1 values."""
    before, after = (spare, out) if len(points) % 2 else (out, spare)
    before[0] = 1
    for degree in range(len(points)):
        negated = _reduced(prime - points[degree])
        after[0], after[degree + 1] = _reduced(_product(before[0], negated)), 1
        for j in range(degree):
            after[j + 1] = _reduced(before[j] + _product(before[j + 1], negated))
        before, after = after, before


@step
def _divide(values: Array, divisors: Array, prime: Any) -> None:
    """By Fermat, 1/d = d**(p - 2). It overwrites both arrays."""
    exponent = np.int64(prime) - 2
    while exponent:
        if exponent & 1:
            _scale(values, divisors)
        for i in range(len(divisors)):
            divisors[i] = _reduced(_product(divisors[i], divisors[i]))
        exponent >>= 1


@step
def _separating_modulus(indices: Array, prime: Any, taken: Array) -> Any:
    """The largest m that keeps ascending indices apart, or 0. `taken` stays all zero."""
    if indices[-1] < prime:  # always so in the large field
        return prime
    for modulus in range(prime, SMALLEST_MODULUS - 1, -1):
        n = 0
        while n < len(indices) and not taken[indices[n] % np.uint32(modulus)]:
            taken[indices[n] % np.uint32(modulus)] = 1
            n += 1
        for i in range(n):
            taken[indices[i] % np.uint32(modulus)] = 0
        if n == len(indices):
            return modulus
    return 0


@kernel
def interpolate(indices: Array, values: Array, prime: Any, proofs: Array) -> None:
    """Fill `proofs`, [blocks, k + 1], with m and the coefficients. `prime` has the field's type.

    In Lagrange's form, with w = y / M'(x) at each point and s[t] the sum of w x**t, coefficient j
    is the sum over t of M[j + 1 + t] s[t].
    """
    n_blocks, k = indices.shape
    powers, work = np.full((STRIDE + 1, k), prime), np.full((3, k), prime)
    weights, slopes, sums = work[0], work[1], work[2]
    vanishing, spare = np.full(k + 1, prime), np.full(k + 1, prime)
    derivative = np.full(k + -k % STRIDE, prime - prime)
    taken = np.zeros(SMALL_PRIME, np.uint8)
    for b in range(n_blocks):
        proofs[b, 0] = modulus = _separating_modulus(indices[b], np.int64(prime), taken)
        if not modulus:
            return
        _fill_powers(indices[b], modulus, powers)
        _vanishing(powers[1], prime, vanishing, spare)
        for j in range(k):
            derivative[j] = _reduced(_product(vanishing[j + 1], np.uint64(j + 1)))
            weights[j] = values[b, j]
        _horner(derivative, powers, slopes)
        _divide(weights, slopes, prime)
        for t in range(k):
            sums[t] = _dot(weights, powers[t % STRIDE])
            if t % STRIDE == STRIDE - 1:
                _scale(weights, powers[STRIDE])
        for j in range(k):
            proofs[b, j + 1] = _dot(vanishing[j + 1 :], sums)


@kernel
def evaluate(indices: Array, proofs: Array, prime: Any, claimed: Array) -> None:
    """Fill `claimed`, [blocks, k], with each proof's values at that block's indices."""
    n_blocks, k = indices.shape
    powers, out = np.full((STRIDE + 1, k), prime), np.full(k, prime)
    coeffs = np.full(k + -k % STRIDE, prime - prime)
    for b in range(n_blocks):
        for j in range(k):
            coeffs[j] = proofs[b, j + 1]
        _fill_powers(indices[b], proofs[b, 0], powers)
        _horner(coeffs, powers, out)
        for i in range(k):
            claimed[b, i] = out[i]
