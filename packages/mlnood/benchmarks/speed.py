"""Time and memory on made-up data, beside the plain way to do the same."""

import itertools
import tracemalloc
from time import perf_counter

import numpy as np
from backbone import auroc
from scipy import optimize, special, stats

import mlnood
from benchmarking import header, race, row, verdict


def signs(n_classes, n_rows):
    """A class, a colour and a shape; one rule a class; and 10% of the predictions wrong."""
    rng = np.random.default_rng(0)
    rules = [f"class={c} -> color={c % 4} and shape={c % 5}" for c in range(n_classes)]
    true = rng.integers(n_classes, size=n_rows)
    z = np.column_stack([true, true % 4, true % 5])
    z[: n_rows // 10, 0] = rng.integers(n_classes, size=n_rows // 10)
    concepts = {"class": n_classes, "color": 4, "shape": 5}
    return rules, concepts, rng.permutation(z), rng.gumbel(size=n_rows)


def _holds(z, c):
    return (z[0] != c) | ((z[1] == c % 4) & (z[2] == c % 5))


def run() -> None:
    header("Job", "mlnood, s", "Plain way", "Its time, s", "Ratio")
    verdicts = [_scoring(), _fitting(), _searching(0), _searching(1)]
    for claim, holds in verdicts:
        verdict(claim, holds)


def _show(job, ours, plain, theirs):
    row(job, f"{ours:.3f}", plain, f"{theirs:.3f}", f"{theirs / ours:.1f}")


def _scoring():
    rules, concepts, z, base = signs(50, 10**6)
    detector = mlnood.Detector(rules, concepts).fit(z[:5000], base[:5000])
    tail = stats.genextreme(*stats.genextreme.fit(base[:5000]))

    def plain():
        return np.column_stack(
            [~_holds(z.T, c) for c in range(50)]
        ) @ detector.weights_ - tail.logsf(base)

    times = race({"ours": lambda: detector.score(z, base), "plain": plain}, 3)
    _show("Score 1,000,000 rows, 50 rules", times["ours"], "NumPy truth matrix", times["plain"])
    return "Scoring under 1 s", times["ours"] < 1


def _fitting():
    rules, concepts, z, base = signs(43, 5000)

    def plain():
        worlds = np.array(list(itertools.product(range(43), range(4), range(5))))
        table, seen = (np.column_stack([_holds(w.T, c) for c in range(43)]) for w in (worlds, z))
        mean = seen.mean(axis=0)

        def loss(w):
            gradient = special.softmax(table @ w) @ table - mean + 1e-3 * w
            return special.logsumexp(table @ w) - mean @ w + 5e-4 * w @ w, gradient

        return optimize.minimize(loss, np.zeros(43), method="L-BFGS-B", jac=True, tol=1e-12).x

    assert np.allclose(plain(), mlnood.MLN(rules, concepts).fit(z).weights_, atol=1e-3)
    runs = {
        "weights": lambda: mlnood.MLN(rules, concepts).fit(z),
        "plain": plain,
        "all": lambda: mlnood.Detector(rules, concepts).fit(z, base),
        "plain all": lambda: (plain(), stats.genextreme.fit(base)),
    }
    times = race(runs, 7)
    _show("Fit 43 rules, 860 worlds, 5,000 rows", times["weights"], "Dense L-BFGS", times["plain"])
    _show("The same with a base score", times["all"], "That and SciPy's fit", times["plain all"])
    return "Fitting under 0.2 s", times["all"] < 0.2


def _searching(with_base):
    """Twenty noisy implications hold in the known rows, and each outlier breaks one."""
    rng, concepts = np.random.default_rng(0), {f"c{i}": 2 for i in range(40)}
    z_in, z_out = rng.integers(2, size=(2, 10_000, 40))
    for z in (z_in, z_out):
        z[:, 1::2] |= z[:, ::2] & (rng.random((10_000, 20)) < 0.99)
    pair = rng.integers(20, size=10_000)
    z_out[np.arange(10_000), 2 * pair], z_out[np.arange(10_000), 2 * pair + 1] = 1, 0
    s_in, s_out = rng.normal([[0], [0.5]], size=(2, 10_000)) if with_base else (None, None)
    started = perf_counter()
    found = mlnood.search(concepts, z_in, z_out, base_in=s_in, base_out=s_out)
    seconds, half = perf_counter() - started, found.rules[: len(found.rules) // 2]

    def one_candidate():
        network = mlnood.MLN([*half, "c0 -> c39"], concepts).fit(z_in[:5000])
        return auroc(*(network.contributions(z).sum(axis=1) for z in (z_in[5000:], z_out)))

    estimate = race({"": one_candidate}, 5)[""] * found.n_candidates * (len(found.rules) + 1)
    job = f"Search 40 concepts{', with a base score' * with_base}: {len(found.rules)} rules found"
    _show(job, seconds, "A fresh fit for each candidate (extrapolated)", estimate)
    return "Search under 60 s", seconds < 60


def memory() -> None:
    header("Rows", "Peak MB to fit", "Peak MB to score")
    for n_rows in (250_000, 1_000_000, 4_000_000):
        rules, concepts, z, base = signs(50, n_rows)
        detector, peaks = mlnood.Detector(rules, concepts), []
        for step in (detector.fit, detector.score):
            tracemalloc.start()
            step(z, base)
            peaks.append(round(tracemalloc.get_traced_memory()[1] / 1e6))
            tracemalloc.stop()
        row(f"{n_rows:,}", *peaks)
