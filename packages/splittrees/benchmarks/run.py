"""splittrees beside its peers: `nox -s bench -- splittrees [PART ...]`.

Each part takes under three minutes and can be run by itself. Times are of whole, warm `fit` calls.
"""

import argparse
import platform
from pathlib import Path

import limits
import peers
import quality

WITH_TABLES = {
    "exact": peers.exact,
    "heuristics": peers.heuristics,
    "excess": quality.excess,
    "raw": quality.raw_tables,
    "rashomon": quality.rashomon,
    "memory": limits.memory,
}
SELF_CONTAINED = {"scaling": limits.scaling, "stopping": limits.stopping, "loading": limits.loading}


def cpu() -> str:
    from llvmlite import binding

    popcount = "with" if binding.get_host_cpu_features().get("avx512vpopcntdq") else "no"
    return f"{platform.machine()} {binding.get_host_cpu_name()}, {popcount} AVX-512 popcount"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join([*WITH_TABLES, *SELF_CONTAINED]))
    default = Path(__file__).resolve().parents[4] / "shared" / "data" / "splittrees"
    parser.add_argument("--data", type=Path, default=default, help="the folder of public tables")
    arguments = parser.parse_args()
    print(f"CPU: {cpu()}")
    for part in arguments.parts or [*WITH_TABLES, *SELF_CONTAINED]:
        print(f"\n## {part}\n", flush=True)
        if part in SELF_CONTAINED:
            SELF_CONTAINED[part]()
        elif part not in WITH_TABLES:
            parser.error(f"unknown part {part!r}")
        elif arguments.data.is_dir():
            WITH_TABLES[part](arguments.data)
        else:
            print("skipped: give the folder of public tables with --data")


if __name__ == "__main__":
    main()
