"""orbench's speed, memory and accuracy: `nox -s bench -- orbench [PART ...]`.

Every server is a mock on loopback. `scale` takes about five minutes, the others under one each.
"""

import argparse
import platform
from pathlib import Path

import accuracy
import speed

SELF_CONTAINED = {
    "pace": speed.pace,
    "scale": speed.scale,
    "gate": accuracy.gate,
    "coverage": accuracy.coverage,
}
WITH_REPLIES = {"judging": speed.judging, "agreement": accuracy.agreement}


def main() -> None:
    parts = [*SELF_CONTAINED, *WITH_REPLIES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    default = Path(__file__).resolve().parents[4] / "shared" / "data" / "orbench"
    parser.add_argument("--data", type=Path, default=default, help="the folder of labelled replies")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"unknown part {unknown.pop()!r}")
    print(f"{platform.machine()}, Python {platform.python_version()}")
    for part in arguments.parts or parts:
        print(f"\n## {part}\n", flush=True)
        if part in SELF_CONTAINED:
            SELF_CONTAINED[part]()
        elif arguments.data.is_dir():
            WITH_REPLIES[part](arguments.data)
        else:
            print("skipped: give the folder of labelled replies with --data")


if __name__ == "__main__":
    main()
