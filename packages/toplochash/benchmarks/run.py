"""toplochash's speed, memory and catch rates: `nox -s bench -- toplochash [PART ...]`.

Each part can be run by itself. Those on the real model take minutes on a CPU, and keep their
profile and receipts in `--work`, so that a stopped run resumes.
"""

import argparse
import platform
import tempfile
from pathlib import Path

import detection
import scale
import speed
import torch
from llvmlite import binding

SELF_CONTAINED = {"hashing": speed.hashing, "cost": speed.cost, "scale": scale.run}
WITH_PROFILE = {
    "calibration": detection.calibration,
    "proofs": detection.proofs,
    "sampling": detection.sampling,
    "marketplace": detection.marketplace,
}


def main() -> None:
    parts = [*SELF_CONTAINED, *WITH_PROFILE]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--work", type=Path, help="a folder to keep; by default, a temporary one")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"unknown part {unknown.pop()!r}")
    torch.set_num_threads(1)
    print(f"CPU: {platform.machine()} {binding.get_host_cpu_name()}; torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as temporary:
        work = arguments.work or Path(temporary)
        work.mkdir(parents=True, exist_ok=True)
        for part in arguments.parts or parts:
            print(f"\n## {part}\n", flush=True)
            SELF_CONTAINED[part]() if part in SELF_CONTAINED else WITH_PROFILE[part](work)


if __name__ == "__main__":
    main()
