"""xhack's speed, memory and searches: `nox -s bench -- xhack [PART ...]`.

`search` takes about ten minutes on two cores, and resumes in `--work`. Run `memory` by itself.
"""

import searching
import speed

import benchmarking

PARTS = {
    "memory": speed.memory,
    "explainer": speed.explainer,
    "audit": speed.whole_audit,
    "search": searching.run,
}

if __name__ == "__main__":
    benchmarking.main("xhack", __doc__, PARTS)
