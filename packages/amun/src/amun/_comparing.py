"""Every method on one request, under one tuner and one audit."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from torch import nn

from assaykit import InputError, progress
from assaykit.errors import not_found

from ._audit_result import Audit
from ._auditor import Auditor
from ._checks import check_apart, checked
from ._choices import COMPARED
from ._recipes import TrainFn
from ._references import References
from ._rows import Data
from ._unlearning import unlearn

AS_PUBLISHED: dict[str, Any] = {"keep_forget": True, "remain_sample": "all"}


@dataclass(frozen=True)
class Outcome:
    """`seconds` include the search and the tuning. What does not apply to a method is None."""

    audit: Audit
    lr: float | None = None
    keep_forget: bool | None = None
    converged: bool | None = None
    seconds: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return self.audit.to_dict() | {k: v for k, v in vars(self).items() if k != "audit"}


def compare(
    model: nn.Module,
    forget: Data,
    remain: Data,
    test: Data,
    references: References | None = None,
    *,
    holdout: Data,
    train_fn: TrainFn | None = None,
    methods: Iterable[str] | None = None,
    use_remain: bool = True,
    epochs: int = 10,
    batch_size: int = 128,
    bounds: tuple[float, float] | None = (0, 1),
    seed: int = 0,
) -> dict[str, Outcome]:
    """The outcomes of `original`, of `retrain` if there is a `train_fn`, and of each method.

    Each is tuned on `holdout` and audited on `test`. `amun_paper` keeps the forget set, and takes
    all the remaining rows. Without `use_remain`, only retraining and the audit see those.
    """
    names = chosen_methods(methods, use_remain, train_fn is not None)
    forget, remain = checked(forget, "forget", bounds), checked(remain, "remain", bounds)
    test, holdout = checked(test, "test", bounds), checked(holdout, "holdout", bounds)
    check_apart("holdout", holdout, "test", test)
    auditor = Auditor(
        model, forget, remain, test, references, whole_class=None, size=batch_size, seed=seed
    )
    shared: dict[str, Any] = {"seed": seed, "bounds": bounds, "whole_class": auditor.is_class}
    retrained = train_fn and unlearn(
        model, forget, remain, method="retrain", train_fn=train_fn, **shared
    )
    auditor.compare_with(model, retrained.model if retrained else None)
    outcomes = {"original": Outcome(auditor.audit(model))}
    if retrained:
        outcomes["retrain"] = Outcome(auditor.audit(retrained.model), seconds=retrained.seconds)
    with progress.counter("methods", len(names)) as bar:
        for name in names:
            new = unlearn(
                model,
                forget,
                remain if use_remain else None,
                holdout=holdout,
                method=name.removesuffix("_paper"),
                epochs=epochs,
                batch_size=batch_size,
                **shared | (AS_PUBLISHED if name == "amun_paper" else {}),
            )
            found = auditor.audit(new.model)
            outcomes[name] = Outcome(found, new.lr, new.keep_forget, new.converged, new.seconds)
            bar.update()
    return outcomes


def chosen_methods(methods: Iterable[str] | None, use_remain: bool, can_retrain: bool) -> list[str]:
    # Without the remaining rows, amun is amun_paper.
    unfit = () if use_remain else ("amun_paper", "finetune", "l1")
    if methods is None:
        return [name for name in COMPARED if name not in ("retrain", *unfit)]
    names = list(dict.fromkeys([methods] if isinstance(methods, str) else methods))
    for name in names:
        if name not in COMPARED:
            raise not_found("method", str(name), "those known", COMPARED)
        if name in unfit:
            raise InputError(f"the method {name} needs the remaining rows")
        if name == "retrain" and not can_retrain:
            raise InputError("the method retrain needs train_fn")
    return [name for name in names if name != "retrain"]
