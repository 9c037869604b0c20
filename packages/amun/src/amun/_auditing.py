"""`audit`: attack a model, and say whether its forgotten rows can be told from unseen ones."""

from torch import nn

from assaykit import InputError

from ._attacks import Signal
from ._audit_result import Audit
from ._auditor import Auditor
from ._history import history_of
from ._models import weights_hash
from ._record import Record
from ._references import References
from ._rows import Data


def audit(
    model: nn.Module,
    forget: Data,
    remain: Data | None,
    test: Data,
    references: References | None = None,
    *,
    original: nn.Module | None = None,
    retrained: nn.Module | None = None,
    record: Record | None = None,
    gamma: float = 2,
    signal: Signal = "softmax",
    offline: bool = False,
    whole_class: bool | None = None,
    batch_size: int = 128,
    seed: int = 0,
) -> Audit:
    """Run RMIA, LiRA and the two-sided attack; without `references`, a weaker threshold attack.

    `test` holds rows that neither training nor tuning saw, like the forgotten ones in kind. Give
    the `original` model to learn whether there was a leak and what accuracy was lost, and a
    `retrained` one for the average gap. Intervals resample users, where the rows have them.
    The model's deletion `record` exposes a wrong original, and test rows that were tuned on.
    `gamma`, `signal` and `offline` are those of `rmia`.
    """
    auditor = Auditor(
        model, forget, remain, test, references, whole_class=whole_class, size=batch_size, seed=seed
    )
    auditor.configure(gamma, signal, offline)
    if record is not None:
        if not isinstance(record, Record) or record.weights_after != weights_hash(model):
            raise InputError("record must be the deletion record of this model's weights")
        auditor.check_against(history_of(record), original)
    auditor.compare_with(original, retrained)
    return auditor.audit(model)
