"""splittrees beside its peers: `nox -s bench -- splittrees [PART ...]`.

Each part takes under three minutes and can be run by itself. Times are of whole, warm `fit` calls.
"""

import limits
import peers
import quality

import benchmarking

PARTS = {
    "exact": peers.exact,
    "heuristics": peers.heuristics,
    "excess": quality.excess,
    "raw": quality.raw_tables,
    "rashomon": quality.rashomon,
    "memory": limits.memory,
    "scaling": limits.scaling,
    "stopping": limits.stopping,
    "loading": limits.loading,
}

if __name__ == "__main__":
    benchmarking.main("splittrees", __doc__, PARTS)
