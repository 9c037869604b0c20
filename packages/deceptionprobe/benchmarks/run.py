"""deceptionprobe on SmolLM2-135M-Instruct: `nox -s bench -- deceptionprobe [PART ...]`.

Each part takes a few minutes and can be run by itself. ground_truth.py, which trains a model, is
run separately.
"""

import speed
from transfer import transfer

import benchmarking

PARTS = {
    "extraction": speed.extraction,
    "monitor": speed.monitor,
    "memory": speed.memory,
    "transfer": transfer,
}

if __name__ == "__main__":
    benchmarking.main("deceptionprobe", __doc__, PARTS)
