"""Rules on top of four detectors, on handwritten digits."""

import warnings
from dataclasses import dataclass
from typing import Any

from . import Detector, base_detector, evaluate, rules_from_table
from ._digits import TABLE, Digits
from ._evaluation import Evaluation
from ._explanations import Explanation

DATASET = "MNIST, 14x14: 3,000 digits to train, 1,000 to fit, 1,000 to test"
BASES, OUTLIERS = ("msp", "energy", "ensemble", "mahalanobis"), ("rotated", "noise")


@dataclass(frozen=True)
class Demo:
    """`detector` is the one on `msp`, and `example` its first alarm that broke a rule."""

    results: dict[tuple[str, str], Evaluation]  # by outliers and base detector
    detector: Detector
    example: Explanation


def run_demo(digits: Digits, seed: int) -> Demo:
    rules, concepts = rules_from_table(TABLE, target="digit")
    outputs = {name: digits.outputs(pixels) for name, pixels in digits.sets.items()}
    z = {name: output.logits for name, output in outputs.items()}
    results, detectors, scores = {}, {}, dict[str, dict[str, Any]]()
    for name in BASES:
        base = base_detector(name).fit(features=outputs["train"].features, y=digits.y)
        s = scores[name] = {
            key: base.score(
                logits=z[key] if name == "ensemble" else z[key]["digit"], features=output.features
            )
            for key, output in outputs.items()
        }
        detectors[name] = Detector(rules, concepts).fit(z["fit"], s["fit"])
        for ood in OUTLIERS:
            with warnings.catch_warnings():
                # These networks really are more confident on noise than on digits.
                warnings.filterwarnings("ignore", "the base scores' AUROC")
                results[ood, name] = evaluate(
                    detectors[name],
                    z["test"],
                    z[ood],
                    base_in=s["test"],
                    base_out=s[ood],
                    seed=seed,
                )
    explained = detectors["msp"].explain(z["rotated"], scores["msp"]["rotated"])
    example = next(row for row in explained if row.outlier and row.violated)
    return Demo({(o, b): results[o, b] for o in OUTLIERS for b in BASES}, detectors["msp"], example)
