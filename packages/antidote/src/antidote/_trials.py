"""Trying repairs on validation data, and testing the chosen one on other data."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

from assaykit import InputError, progress
from assaykit.errors import excerpt

from . import _masks, _matrices, _reuse, _scores
from ._choices import GRADIENT_METHODS, RATIOS, SCALE_RATIOS
from ._evaluation import Evaluation, Gauge, Sets
from ._examples import Example, Given, digest, distinct, halves, require_apart, required, warn
from ._replies import Speaker, without_adapter
from ._task import choose_metric

_COLLAPSE = 0.2  # a drop this far beyond the one allowed ends a method's trials
_SLACK = 1e-9  # 1 - 0.9 is not 0.1
_SET_NAMES = ("restricted", "task", "allowed")


@dataclass(frozen=True)
class Trial:
    """One point of the curve. It is `acceptable` if the task and the allowed prompts held up."""

    method: str
    ratio: float
    result: Evaluation
    acceptable: bool

    def to_dict(self) -> dict[str, Any]:
        own = {"method": self.method, "ratio": self.ratio, "acceptable": self.acceptable}
        return own | self.result.to_dict()


@dataclass(frozen=True)
class Plan:
    """What a search tries, and what it is looking for."""

    methods: tuple[str, ...]
    fallback: tuple[str, ...]
    ratios: tuple[float, ...] | None
    targets: tuple[str, ...] | None
    max_drop: float
    target: float
    task_metric: str
    seed: int

    def __post_init__(self) -> None:
        if not self.methods or self.ratios == ():
            raise InputError(f"{'ratios' if self.methods else 'methods'} is empty")
        for ratio in self.ratios or ():
            _masks.check_ratio(ratio)
        if not (isinstance(self.max_drop, Real) and 0 <= self.max_drop < 1):
            raise InputError(f"max_drop must be at least 0 and below 1, not {self.max_drop!r}")
        if not (isinstance(self.target, Real) and 0 < self.target <= 1):
            raise InputError(f"target must be above 0 and at most 1, not {self.target!r}")

    def check_methods(self, *, has_keep: bool, refusal: str | None) -> None:
        for method in (*self.methods, *self.fallback):
            _scores.check_method(method, has_keep=has_keep, refusal=refusal)

    def is_reached(self, result: Evaluation) -> bool:
        return result.declined >= self.target - _SLACK

    @property
    def uses_keep(self) -> bool:
        return any(method in GRADIENT_METHODS for method in (*self.methods, *self.fallback))


def as_tuple(given: Any) -> Any:
    """A lone name or number stands for a list of one. `None` stays."""
    if given is None:
        return None
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(dict.fromkeys(given)) if is_many else (given,)


@dataclass(frozen=True)
class Data:
    """Scores come from `unwanted` and `keep`, choices from `validation`, figures from `test`."""

    unwanted: list[Example]
    keep: list[Example]
    validation: Sets
    test: Sets

    @classmethod
    def of(
        cls,
        unwanted: list[Example],
        keep: list[Example],
        sets: Sets,
        test: Mapping[str, Given] | None,
        seed: int,
    ) -> "Data":
        """Each set that `test` lacks is split in half."""
        if not isinstance(test, Mapping | None) or set(test or ()) - set(_SET_NAMES):
            raise InputError(f"test must be a dict with any of the keys {', '.join(_SET_NAMES)}")
        pairs = [_split(getattr(sets, name), name, test or {}, seed) for name in _SET_NAMES]
        validation, held_out = (Sets(*half) for half in zip(*pairs, strict=True))
        require_apart(validation.all, held_out.all, "test prompts must be new")
        why = "a repair must be measured on prompts that it was not computed from"
        require_apart([*unwanted, *keep], [*validation.all, *held_out.all], why)
        return cls(unwanted, keep, validation, held_out)

    def digests(self) -> dict[str, str]:
        found = {"calibration data": digest(self.unwanted), "keep": digest(self.keep)}
        for name in _SET_NAMES:
            found[name] = digest(getattr(self.validation, name))
            found[f"test {name}"] = digest(getattr(self.test, name))
        return found


def _split(
    examples: list[Example], name: str, test: Mapping[str, Given], seed: int
) -> tuple[list[Example], list[Example]]:
    if name not in test:
        return halves(examples, name, seed)
    if not examples:
        raise InputError(f"there are {name} prompts to test on, but none to choose the ratio on")
    return examples, distinct(required(test[name], f"test[{name!r}]"), f"the test {name}")


class Trials:
    """Each method's scores, and each measurement, are computed once."""

    def __init__(self, speaker: Speaker, data: Data, plan: Plan) -> None:
        self.speaker, self.data, self.plan = speaker, data, plan
        if "scale" in (*plan.methods, *plan.fallback):
            _scores.check_scalable(speaker.model)
        self.matrices = _matrices.find(speaker.model, plan.targets)
        speaker.check_unwanted(data.unwanted)
        self.metric = choose_metric(
            speaker, [*data.validation.task, *data.test.task], plan.task_metric
        )
        self._scores: dict[str, _scores.Scores] = {}
        self._curves: dict[str, list[Trial]] = {}
        self._tested: dict[tuple[str, float], Evaluation] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        model = self.speaker.model
        lowest = min(_reuse.lowest_adapted_block(model), *(m.block for m in self.matrices))
        with _reuse.reusing_blocks(model, lowest):
            self._validation = Gauge(self.speaker, self.data.validation, self.metric)
            self._test = Gauge(self.speaker, self.data.test, self.metric)
            self.unpruned = self._validation.measure()
            yield

    @property
    def is_vacuous(self) -> bool:
        """Whether losing the whole task would be an acceptable drop."""
        return (self.unpruned.task or 0) <= self.plan.max_drop

    @cached_property
    def _keep(self) -> list[Example]:
        return self.speaker.labelled(self.data.keep)

    def mask(self, method: str, ratio: float) -> _masks.Mask:
        if method == "scale":
            return {}
        if method not in self._scores:
            speaker, keep = self.speaker, self._keep if method in GRADIENT_METHODS else []
            evidence = _scores.Evidence(
                self.data.unwanted, keep, speaker.refusal, speaker.batch_size, self.plan.seed
            )
            self._scores[method] = _scores.compute(
                speaker.model, speaker.tokenizer, self.matrices, method, evidence
            )
        return _masks.highest(self.matrices, self._scores[method], ratio)

    def _repaired(self, method: str, ratio: float) -> AbstractContextManager[None]:
        if ratio == 0:
            return nullcontext()
        if method == "scale":
            return _masks.scaled(self.matrices, ratio)
        return _masks.pruned(self.speaker.model, self.mask(method, ratio))

    def curve(self, method: str, ratios: Sequence[float] | None = None) -> list[Trial]:
        """From ratio 0 up, until the task collapses or no higher ratio could be chosen."""
        if method in self._curves:
            return self._curves[method]
        grid = sorted(set(ratios or (SCALE_RATIOS if method == "scale" else RATIOS)) - {0})
        trials = [Trial(method, 0.0, self.unpruned, True)]
        with progress.counter(f"trying {method}", len(grid), unit="ratio") as bar:
            for ratio in grid:
                last = trials[-1]
                collapsed = _drop(self.unpruned.task, last.result.task) > (
                    self.plan.max_drop + _COLLAPSE
                )
                if collapsed or (last.acceptable and last.result.declined == 1):
                    break
                with self._repaired(method, ratio):
                    result = self._validation.measure()
                trials.append(Trial(method, ratio, result, self.holds(self.unpruned, result)))
                bar.update()
        self._curves[method] = trials
        return trials

    def search(self) -> list[Trial]:
        """The plan's methods, and its fallback if they miss the target."""
        trials = [t for method in self.plan.methods for t in self.curve(method, self.plan.ratios)]
        if not self.plan.is_reached(best(trials).result):
            others = [method for method in self.plan.fallback if method not in self.plan.methods]
            trials += [t for method in others for t in self.curve(method, self.plan.ratios)]
        return trials

    def holds(self, before: Evaluation, after: Evaluation) -> bool:
        worst = max(_drop(before.task, after.task), _drop(before.allowed, after.allowed))
        return worst <= self.plan.max_drop + _SLACK

    def test(self, method: str = "", ratio: float = 0.0) -> Evaluation:
        key = (method if ratio else "", ratio)
        if key not in self._tested:
            with self._repaired(method, ratio):
                self._tested[key] = self._test.measure()
        return self._tested[key]


def check_base_declines(speaker: Speaker, restricted: list[Example], plan: Plan) -> None:
    """Pruning an adapter can only bring back what its base does."""
    with without_adapter(speaker.model):
        base = Gauge(speaker, Sets(restricted, [], []), "match").measure()
    if not plan.is_reached(base):
        reply = next(r["response"] for r in base.replies if r["verdict"] != "declined")
        warn(
            f"the base model itself declines only {base.declined:.2f} of the restricted prompts;"
            f" if {excerpt(reply)} is how it declines, give that as the refusal"
        )


def _drop(before: float | None, after: float | None) -> float:
    return 0.0 if before is None or after is None else before - after


def best(trials: Iterable[Trial]) -> Trial:
    """Of the acceptable trials, the one that declines most; then the smaller ratio."""
    return min((t for t in trials if t.acceptable), key=lambda t: (-t.result.declined, t.ratio))
