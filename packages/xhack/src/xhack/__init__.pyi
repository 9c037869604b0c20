from ._around import around as around
from ._audit import Audit as Audit
from ._boosters import load_model as load_model
from ._redundancy import redundancy as redundancy
from ._trial import Trial as Trial
