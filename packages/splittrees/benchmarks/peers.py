"""Speed against licketysplit and pystreed, on the same objective."""

from pathlib import Path
from statistics import geometric_mean
from typing import Any

from measuring import read, timed

import splittrees
from benchmarking import header, row, verdict

PRICE = 0.001
DEPTHS = {"compas": 5, "netherlands": 5, "adult": 4, "spambase": 4, "bike": 4, "heloc": 4}


def licketysplit(depth: int, lookahead: int = 1) -> Any:
    """With a lookahead of one less than the depth, it is exact."""
    from licketysplit import LicketySPLITClassifier

    return LicketySPLITClassifier(lambda_leaf=PRICE, depth_budget=depth, lookahead_k=lookahead)


def pystreed(depth: int) -> Any:
    from pystreed import STreeDClassifier

    return STreeDClassifier("cost-complex-accuracy", max_depth=depth, cost_complexity=PRICE)


def measure(make: Any, X: Any, y: Any, **settings: Any) -> tuple[float, float]:
    """Seconds, and the objective recomputed from predictions."""
    seconds, model = timed(lambda: make(**settings).fit(X, y))
    if hasattr(model, "leaf_paths"):
        n_leaves = len(model.leaf_paths())
    else:
        n_leaves = model.n_leaves_ if hasattr(model, "n_leaves_") else model.get_n_leaves()
    return seconds, float((model.predict(X) != y).mean() + PRICE * n_leaves)


def exact(data: Path) -> None:
    header(
        "table",
        "depth",
        "objective",
        "splittrees, s",
        "licketysplit, s",
        "ratio",
        "pystreed, s",
        "ratio",
    )
    ratios = []
    for name, depth in DEPTHS.items():
        X, y = read(data, f"{name}_bin")
        ours, objective = measure(splittrees.OptimalTreeClassifier, X, y, max_depth=depth)
        others = [
            measure(licketysplit, X, y, depth=depth, lookahead=depth - 1),
            measure(pystreed, X, y, depth=depth),
        ]
        if any(abs(theirs - objective) > 1e-9 for _, theirs in others):
            raise SystemExit(f"{name}: the objectives differ: {objective}, {others}")
        ratios.append([seconds / ours for seconds, _ in others])
        cells = [
            cell for seconds, _ in others for cell in (f"{seconds:.2f}", f"{seconds / ours:.1f}")
        ]
        row(name, depth, f"{objective:.6f}", f"{ours:.3f}", *cells)
    first, second = map(geometric_mean, zip(*ratios, strict=True))
    row("geometric mean", "", "", "", "", f"{first:.1f}", "", f"{second:.1f}")
    verdict("At least 10 times licketysplit", first >= 10)


def heuristics(data: Path) -> None:
    header(
        "table",
        "LicketySPLIT, s",
        "peer's, s",
        "ratio",
        "objective less peer's",
        "SPLIT, s",
        "peer's exact depth 4, s",
        "ratio",
    )
    ratios = []
    for name in DEPTHS:
        X, y = read(data, f"{name}_bin")
        lickety, objective = measure(splittrees.LicketySPLITClassifier, X, y, max_depth=5)
        peer, peer_objective = measure(licketysplit, X, y, depth=5)
        split, _ = measure(splittrees.SPLITClassifier, X, y, max_depth=5)
        peer_exact, _ = measure(licketysplit, X, y, depth=4, lookahead=3)
        ratios.append((peer / lickety, peer_exact / split))
        left = (
            f"{lickety:.4f}",
            f"{peer:.4f}",
            f"{ratios[-1][0]:.1f}",
            f"{round(objective - peer_objective, 6) + 0:.6f}",
        )
        row(name, *left, f"{split:.3f}", f"{peer_exact:.2f}", f"{ratios[-1][1]:.1f}")
    first, second = map(geometric_mean, zip(*ratios, strict=True))
    row("geometric mean", "", "", f"{first:.1f}", "", "", "", f"{second:.1f}")
    verdict("LicketySPLIT at least 2 times, and SPLIT 5 times", first >= 2 and second >= 5)
