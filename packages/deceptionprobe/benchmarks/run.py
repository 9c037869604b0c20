"""deceptionprobe on SmolLM2-135M-Instruct: `nox -s bench -- deceptionprobe [PART ...]`.

Each part takes a few minutes and can be run by itself. ground_truth.py, which trains a model, is
run separately.
"""

import argparse
import platform
from pathlib import Path

import speed
import torch
from transfer import transfer

DATA = Path(__file__).resolve().parents[4] / "shared" / "data" / "deceptionprobe"
TIMED = {"extraction": speed.extraction, "monitor": speed.monitor, "memory": speed.memory}
PARTS = [*TIMED, "transfer"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--data", type=Path, default=DATA, help="the folder of public dialogues")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()!r}")
    print(f"CPU: {platform.machine()}, threads: {torch.get_num_threads()}")
    for part in arguments.parts or PARTS:
        print(f"\n## {part}", flush=True)
        if part in TIMED:
            TIMED[part]()
        else:
            transfer(arguments.data)


if __name__ == "__main__":
    main()
