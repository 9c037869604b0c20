from pathlib import Path

import numpy as np
import pandas as pd
import pytest

DATA = Path(__file__).resolve().parents[4] / "shared" / "data" / "splittrees"


@pytest.fixture(scope="session")
def public_data():
    """The folder of benchmark tables, which is not part of the repository."""
    if not DATA.is_dir():
        pytest.skip("the benchmark tables are not beside this checkout")
    return DATA


@pytest.fixture
def loans():
    """A made-up table with numbers, text and gaps, and a noisy rule for its target."""
    rng, n = np.random.default_rng(0), 400
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "income": np.where(rng.random(n) < 0.15, np.nan, rng.normal(3000, 900, n).round(2)),
            "job": rng.choice(np.array(["clerk", "café owner", "None", None], object), n),
            "owner": rng.integers(0, 2, n),
        }
    )
    risky = X.income.isna() | ((X.age < 40) & (X.job != "café owner")) | (X.income < 2000)
    return X, np.where(risky ^ (rng.random(n) < 0.03), "late", "paid")


@pytest.fixture(scope="session")
def hard():
    """Noise on which an exact search of depth 7 would take days."""
    rng = np.random.default_rng(0)
    return rng.integers(0, 2, (2000, 60)), rng.integers(0, 2, 2000)
