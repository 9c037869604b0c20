"""The Numba kernels, in reading order.

layout      the arrays that the search reads and writes
counting    class weights on both sides of every test
greedy      the entropy-greedy tree
pairs       the best tree of depth two, from counts of pairs of tests
cache       subproblems already solved
search      branch and bound: exact, SPLIT and LicketySPLIT costs
rashomon    the graph of all good-enough splits
histograms  how many trees in that graph have each cost
boosting    gradient boosting, to guess thresholds
packing     bit matrices and the merging of equal rows
machine     SIMD lanes, bit counts and atomics, as LLVM intrinsics
compiling   the decorators, and the disk cache
"""
