"""amun beside retraining and its baselines: `nox -s bench -- amun [PART ...]`.

`mnist` and `fashion` take a few minutes each and `cifar` about six. With `--work`, a stopped
run resumes. Times are CPU seconds on one thread.
"""

import limits
import quality

import benchmarking

PARTS = {
    "mnist": quality.mnist,
    "fashion": quality.fashion,
    "cifar": quality.cifar,
    "small-request": quality.small_request,
    "successive": quality.successive,
    "false-alarms": quality.false_alarms,
    "comfort": limits.comfort,
    "rmia": limits.rmia,
    "memory": limits.memory,
}

if __name__ == "__main__":
    benchmarking.main("amun", __doc__, PARTS)
