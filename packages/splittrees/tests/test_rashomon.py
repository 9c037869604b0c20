import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from assaykit import InputError
from splittrees import RashomonSet, load

from .naive import TIE, Naive, random_problem, shape_of


def shapes(trees):
    return [shape_of(tree.to_dict()) for tree in trees]


def features(shape):
    return (
        {shape[0]} | features(shape[1]) | features(shape[2]) if isinstance(shape, tuple) else set()
    )


def case(seed):
    X, y, weights = random_problem(seed, n_rows=70, n_tests=5)
    price, min_leaf = [0.02, 0.01, 0.03, 0.0][seed % 4], [1, 1, 1, 1, 4][seed % 5]
    settings = {"max_depth": 3, "regularization": price, "min_samples_leaf": min_leaf}
    return (X, y, weights), settings, Naive(X, y, weights, regularization=price, min_leaf=min_leaf)


@pytest.fixture(scope="module")
def small():
    X, y, _ = random_problem(0, n_rows=150, n_tests=6)
    return X, y, RashomonSet(max_depth=3, epsilon=0.15).fit(X, y)


@pytest.mark.parametrize("seed", range(20))
def test_exact_set_equals_brute_force(seed):
    data, settings, naive = case(seed)
    additive = seed % 7 == 0
    trees = RashomonSet(epsilon=0.04 if additive else 0.12, additive=additive, **settings).fit(
        *data
    )
    best = naive.optimal(naive.rows, 3)[0]
    expected = naive.trees(naive.rows, 3, best + 0.04 * naive.total if additive else 1.12 * best)
    members = list(trees)
    assert trees.count_ == len(expected)
    assert set(shapes(members)) == {tree for _, tree in expected}
    rising = sorted(cost / naive.total for cost, _ in expected)
    assert [tree.objective_ for tree in members] == pytest.approx(rising, abs=1e-10)
    assert trees.status_ == "optimal"


def test_keeping_equal_sibling_leaves_would_give_another_count(small):
    X, y, trees = small
    naive = Naive(X, y, regularization=0.01)
    budget = 1.15 * naive.optimal(naive.rows, 3)[0]
    assert len(naive.trees(naive.rows, 3, budget)) == trees.count_
    assert len(naive.trees(naive.rows, 3, budget, equal_siblings=True)) > trees.count_


@pytest.mark.parametrize("lookahead", [0, 1, 2, 3])
@pytest.mark.parametrize("seed", range(6))
def test_resplit_equals_its_definition(seed, lookahead):
    data, settings, naive = case(seed)
    trees = RashomonSet(method="resplit", lookahead=lookahead, epsilon=0.1, **settings).fit(*data)
    limit = 1.1 * naive.value(naive.rows, 3, lookahead)[0] + TIE
    kept = [
        (cost, tree)
        for prefix, cost, tree in naive.resplit_trees(naive.rows, 3, lookahead)
        if prefix <= limit
    ]
    cutoff = 1.1 * min(cost for cost, _ in kept) + TIE
    assert Counter(shapes(trees)) == Counter(tree for cost, tree in kept if cost <= cutoff)
    assert trees.status_ == "heuristic"


@pytest.mark.parametrize("seed", range(4))
def test_lickety_finds_only_true_members_and_most_of_them(seed):
    data = random_problem(seed, n_rows=300, n_tests=7)
    exact, lickety = (
        RashomonSet(max_depth=5, epsilon=0.04, method=m).fit(*data) for m in ("exact", "lickety")
    )
    assert lickety[0].objective_ == pytest.approx(exact[0].objective_)
    assert set(shapes(lickety)) <= set(shapes(exact))
    assert lickety.count_ >= 0.9 * exact.count_


def test_counts_beyond_64_bits_are_exact_and_any_tree_can_be_read():
    """Parity of five bits, each in 3 copies: a perfect tree asks for every bit on every path."""
    bits = (np.arange(32)[:, None] >> np.arange(5)) & 1
    X, y = np.repeat(bits, 3, axis=1), bits.sum(axis=1) % 2
    expected = 1
    for remaining in range(1, 6):
        expected = 3 * remaining * expected**2
    trees = RashomonSet(max_depth=5, regularization=0.001, epsilon=0).fit(X, y)
    assert trees.count_ == expected > 2**64
    picked = [trees[i] for i in (0, 10**9, 10**9 + 1, 2**64 + 5, -1)] + trees.sample(5)
    assert len(set(shapes(picked))) == 10
    assert all(np.array_equal(tree.predict(X), y) for tree in picked)
    with pytest.raises(IndexError):
        trees[expected]


def test_samples_are_uniform_and_seeded(small):
    trees = small[2]
    drawn = Counter(shapes(trees.sample(20 * trees.count_)))
    assert len(drawn) == trees.count_ > 30
    assert chisquare(list(drawn.values())).pvalue > 0.01
    assert (
        shapes(trees.sample(9, seed=1))
        == shapes(trees.sample(9, seed=1))
        != shapes(trees.sample(9))
    )


def test_without_keeps_exactly_the_members_that_avoid_the_columns(small):
    trees = small[2]
    for columns in ([0], [5], [1, 4], ["x1"], [2]):
        banned = {int(str(column).lstrip("x")) for column in columns}
        expected = [shape for shape in shapes(trees) if not features(shape) & banned]
        assert Counter(shapes(trees.without(columns))) == Counter(expected)
    assert 0 < trees.without(0).without(4).count_ == trees.without([0, 4]).count_ < trees.count_
    with pytest.raises(InputError, match="empty"):
        trees.without([2]).sample(1)
    with pytest.raises(InputError, match="did you mean 'x1'"):
        trees.without("x11")


def test_ambiguity_is_the_share_that_dissent_from_the_best(small):
    X, _, trees = small
    expected = np.mean([tree.predict(X) != trees[0].predict(X) for tree in trees], axis=0)
    assert expected.max() > 0
    assert trees.ambiguity(X) == pytest.approx(expected)
    assert trees.ambiguity(X, n_trees=trees.count_ - 1) == pytest.approx(expected, abs=0.25)


def test_variable_importance_equals_shuffling_and_predicting(small):
    X, y, trees = small
    generator = np.random.default_rng(3)
    orders = [generator.permutation(len(y)) for _ in range(2)]

    def loss(tree, column):
        shuffled = [np.where(np.arange(6) == column, X[order], X) for order in orders]
        return np.mean(tree.predict(X) == y) - np.mean([tree.predict(S) == y for S in shuffled])

    losses = pd.DataFrame([[loss(tree, column) for column in range(6)] for tree in trees])
    importance = trees.variable_importance(X, y, n_repeats=2, seed=3)
    assert importance.to_numpy() == pytest.approx(losses.agg(["min", "mean", "max"]).T.to_numpy())
    assert importance.loc["x2", "min"] > 0.05  # the rule needs it


def test_members_are_whole_models_and_sets_pickle(loans, tmp_path):
    X, y = loans
    trees = pickle.loads(pickle.dumps(clone(RashomonSet(max_depth=3, epsilon=0.2)).fit(X, y)))
    member = trees[trees.count_ // 2]
    leaves, late = member.apply(X), member.predict_proba(X)[:, 0]
    assert late == pytest.approx(
        pd.Series(y == "late").groupby(leaves).transform("mean").to_numpy()
    )
    member.save(tmp_path / "member.json")
    assert np.array_equal(load(tmp_path / "member.json").predict(X), member.predict(X))


def test_one_class_gives_one_tree():
    assert RashomonSet().fit([[0], [1], [2]], ["a"] * 3).count_ == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epsilon": -0.1}, "epsilon"),
        ({"epsilon": np.nan}, "epsilon"),
        ({"method": "best"}, "exact"),
    ],
)
def test_bad_settings(settings, message, loans):
    with pytest.raises(InputError, match=message):
        RashomonSet(**settings).fit(*loans)


def test_unfitted_set_says_so():
    with pytest.raises(NotFittedError):
        RashomonSet()[0]


def test_a_slice_is_a_list_of_members(loans):
    trees = RashomonSet(max_depth=2, epsilon=0.5).fit(*loans)
    assert [tree.to_dict() for tree in trees[1:3]] == [trees[1].to_dict(), trees[2].to_dict()]
