"""On the demo's digits: where the concepts come from, and the choice of distribution."""

from collections import defaultdict

import numpy as np
from backbone import auroc

import mlnood
from benchmarking import header, row, verdict
from mlnood._choices import DISTS
from mlnood._demo import BASES, OUTLIERS
from mlnood._digits import TABLE, load_mnist, train_digits

N_SEEDS = 3


def run() -> None:
    found, data = defaultdict(list), load_mnist()
    for seed in range(N_SEEDS):
        _measure(train_digits(*data, seed), seed, found)
    mean = {key: f"{np.mean(values):.3f}" for key, values in found.items()}
    header("Concept predictors", *(f"`{base}`" for base in BASES))
    for way in dict.fromkeys(key[0] for key in found if key[1] in BASES):
        row(way, *(mean[way, base] for base in BASES))
    header("`dist`", *(f"`{base}`" for base in BASES))
    for dist in DISTS:
        row(f"`{dist}`", *(mean[base, dist] for base in BASES))
    print(f"\nFalse alarms: {mean['alarms', 'fit']}; on training rows {mean['alarms', 'train']}")
    gain = float(mean["Separate networks", "msp"]) - float(mean["None: the base alone", "msp"])
    verdict(f"Fused beats msp by at least 0.08 ({gain:.3f})", gain >= 0.08)


def _measure(digits, seed, found):
    outputs = {key: digits.outputs(pixels) for key, pixels in digits.sets.items()}
    rules, concepts = mlnood.rules_from_table(TABLE, target="digit")
    shuffled = dict(
        zip(TABLE, np.random.default_rng(seed).permutation([*TABLE.values()]), strict=True)
    )

    def from_heads(table, hidden=0):
        heads = mlnood.ConceptHeads(table, target="digit", hidden=hidden, seed=seed)
        heads.fit(outputs["train"].features, digits.y)
        return {key: o.logits | heads.logits(o.features) for key, o in outputs.items()}

    wrong_rules, linear = mlnood.rules_from_table(shuffled, target="digit")[0], from_heads(TABLE)
    separate = {key: output.logits for key, output in outputs.items()}
    ways = {
        "None: the base alone": ([], separate),
        "Separate networks": (rules, separate),
        "Linear heads": (rules, linear),
        "Heads with 128 hidden units": (rules, from_heads(TABLE, 128)),
        "Control: linear heads, rules from a shuffled table": (wrong_rules, linear),
        "Control: heads and rules both from a shuffled table": (wrong_rules, from_heads(shuffled)),
    }
    for name in BASES:
        base = mlnood.base_detector(name).fit(features=outputs["train"].features, y=digits.y)
        s = {
            key: base.score(
                logits=o.logits if name == "ensemble" else o.logits["digit"], features=o.features
            )
            for key, o in outputs.items()
        }
        for way, (used, z) in ways.items():
            found[way, name] += _aurocs(mlnood.Detector(used, concepts), z, s)
        for dist in DISTS:
            found[name, dist] += _aurocs(mlnood.Detector(rules, concepts, dist=dist), separate, s)
        for rows in ("fit", "train") if name == "msp" else ():
            detector = mlnood.Detector(rules, concepts).fit(separate[rows], s[rows])
            found["alarms", rows].append(detector.predict(separate["test"], s["test"]).mean())


def _aurocs(detector, z, s):
    detector.fit(z["fit"], s["fit"])
    return [auroc(*(detector.score(z[key], s[key]) for key in ("test", ood))) for ood in OUTLIERS]
