"""From verdicts on receipts to verdicts on those who sent them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from assaykit.errors import InputError
from assaykit.stats import wilson

from ._profile import Profile
from ._requests import Source, read_requests
from ._verdict import Verdict

DEFAULT_TOLERANCE = 0.01


@dataclass(frozen=True)
class ProviderVerdict:
    """`passed`: all were accepted. `inconclusive`: rounding or the verifier may be to blame.

    `failed`: a receipt was invalid, a request is unanswered, or the 95% interval `ci` of the
    rejection `rate` lies above the tolerance. `provider` is None for receipts that name nobody.
    """

    provider: str | None
    verdict: Literal["passed", "inconclusive", "failed"]
    receipts: int
    rejected: int
    invalid: int
    unchecked: int
    unanswered: int
    rate: float | None
    ci: tuple[float, float] | None


def judge_providers(
    verdicts: Iterable[Verdict],
    profile: Profile | None = None,
    *,
    tolerance: float | None = None,
    requests: Source | None = None,
) -> list[ProviderVerdict]:
    """One verdict for each provider, by name.

    `tolerance` is the share of an honest provider's receipts that may be rejected: by default the
    profile's `false_rejection_bound`, else 1%. With `requests`, as given to `verify_many`, one that
    has no receipt counts against its provider.
    """
    tolerance = tolerance_for(profile, tolerance)
    if isinstance(requests, Iterator):  # verify_many has used it up, and none would be unanswered
        raise InputError("requests must be a file or a list here, not an iterator")
    waiting = {} if requests is None else read_requests(requests)
    tallies: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    for verdict in verdicts:
        if not isinstance(verdict, Verdict):
            raise InputError("verdicts must be those of verify_many, which also reads back its out")
        tally = tallies[verdict.provider]
        tally.update(receipts=1, invalid=int(verdict.invalid), unchecked=int(verdict.unchecked))
        tally["rejected"] += not (verdict.ok or verdict.unchecked)
        request = waiting.get(verdict.request_id or "")
        if request and request.get("provider") in (None, verdict.provider):
            del waiting[request["request_id"]]
    for request in waiting.values():
        tallies[request.get("provider")]["unanswered"] += 1
    names = sorted(tallies, key=lambda name: (name is None, name))
    return [_judge(name, tallies[name], tolerance) for name in names]


def tolerance_for(profile: Profile | None, tolerance: float | None) -> float:
    if tolerance is None:
        bound = profile.false_rejection_bound if profile else None
        return DEFAULT_TOLERANCE if bound is None else bound
    if not 0 <= tolerance <= 1:
        raise InputError(f"tolerance must be from 0 to 1, not {tolerance}")
    return tolerance


def _judge(name: str | None, tally: Counter[str], tolerance: float) -> ProviderVerdict:
    rejected, unchecked = tally["rejected"], tally["unchecked"]
    n = tally["receipts"] - unchecked
    ci = wilson(rejected, n)
    failed = tally["invalid"] or tally["unanswered"] or (ci and ci[0] > tolerance)
    return ProviderVerdict(
        provider=name,
        verdict="failed" if failed else "inconclusive" if rejected or unchecked else "passed",
        receipts=tally["receipts"],
        rejected=rejected,
        invalid=tally["invalid"],
        unchecked=unchecked,
        unanswered=tally["unanswered"],
        rate=rejected / n if n else None,
        ci=ci,
    )
