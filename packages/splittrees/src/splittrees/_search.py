"""The four algorithms. Kernels choose each node's test; this module assembles the trees."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from time import monotonic
from typing import Literal, TypeVar

from ._kernels.counting import child_leaf_costs, follow_path
from ._kernels.greedy import greedy
from ._kernels.layout import LEAF, OUT_OF_MEMORY, OUT_OF_TIME, RUNNING, UNSOLVED, Problem
from ._kernels.search import solve
from ._problem import n_bytes, new_cache, new_pairs, new_trail
from ._tree import Leaf, Node, Split, make_leaf

Limit = Literal["time_limit", "memory_limit"]
Path = tuple[int, ...]
Result = TypeVar("Result")

_WORTH_THREADS = 2e7  # word operations, about 20 ms: below that, handing out tests costs more


class Worker:
    """One thread's arrays, with the kernels that take them."""

    def __init__(self, problem: Problem, max_bytes: float) -> None:
        self.problem = problem
        self.trail = new_trail(problem)
        self.pairs = new_pairs(problem, max_bytes)

    def stand_on(self, path: Path) -> float:
        """Go to a node and return its leaf cost."""
        self.trail.path[: len(path)] = path
        return follow_path(self.problem, self.trail, len(path))


class Search:
    """Searches one problem. Call the algorithms inside `run`, which enforces the time limit."""

    def __init__(self, problem: Problem, max_bytes: float, n_jobs: int) -> None:
        self.problem = problem
        spare = max_bytes - n_bytes(problem)
        self.workers = [Worker(problem, spare / (2 * n_jobs)) for _ in range(n_jobs)]
        self.worker = self.workers[0]
        spare -= sum(n_bytes(worker.trail, worker.pairs) for worker in self.workers)
        self.cache = new_cache(problem, spare)

    def run(
        self, job: Callable[[], Result], time_limit: float | None
    ) -> tuple[Result, Limit | None]:
        """Run `job` in a thread, so that this one can stop it at the time limit or on Ctrl-C."""

        def job_and_limit() -> tuple[Result, Limit | None]:
            return job(), self.limit_reached()

        self._load_kernels()
        deadline = monotonic() + (math.inf if time_limit is None else time_limit)
        with ThreadPoolExecutor(1) as pool:
            try:
                future = pool.submit(job_and_limit)
                while not future.done() and monotonic() < deadline:
                    wait([future], timeout=min(deadline - monotonic(), 0.1))
            finally:
                if self.problem.stop[0] == RUNNING:
                    self.problem.stop[0] = OUT_OF_TIME
        return future.result()

    def _load_kernels(self) -> None:
        """Compile or load the kernels, so that this does not count against the time limit."""
        self.worker.stand_on(())
        greedy(self.problem, self.worker.trail, self.problem.max_depth)
        self._solve(self.worker, self.problem.max_depth, 0, math.inf)

    def limit_reached(self) -> Limit | None:
        if self.problem.stop[0] == RUNNING:
            return None
        return "memory_limit" if self.problem.stop[0] == OUT_OF_MEMORY else "time_limit"

    def cost(self, node: Node) -> float:
        return node.errors + self.problem.leaf_price * node.n_leaves

    def lower_bound(self) -> float:
        """A cost that no tree beats."""
        leaf = self.worker.stand_on(())
        return min(leaf, self.problem.unavoidable + 2 * self.problem.leaf_price)

    def can_split(self) -> bool:
        rows = self.problem.by_row
        return self.problem.max_depth > 0 and bool((rows != rows[0]).any())

    def greedy(self, path: Path = ()) -> Node:
        self.worker.stand_on(path)
        _, test = greedy(self.problem, self.worker.trail, len(path))
        return self._grow(path, test, self.greedy)

    def lickety(self, path: Path = ()) -> Node:
        _, test = self.best_split(path, lookahead=1)
        node = self.greedy(path) if test == UNSOLVED else self._grow(path, test, self.lickety)
        return (
            min(node, self.greedy(), key=self.cost) if self.limit_reached() and not path else node
        )

    def split(self, lookahead: int, *, postprocess: bool) -> Node:
        start = self.lickety()
        node = self._prefix((), lookahead, self.optimal if postprocess else self.greedy)
        return min(node, start, key=self.cost) if self.limit_reached() else node

    def _prefix(self, path: Path, lookahead: int, complete: Callable[[Path], Node]) -> Node:
        if len(path) < lookahead:
            _, test = self.best_split(path, lookahead - len(path))
            if test not in (LEAF, UNSOLVED):
                return self._grow(path, test, lambda to: self._prefix(to, lookahead, complete))
        return complete(path)

    def optimal(self, path: Path = ()) -> Node:
        return self._improve(path, self.lickety(path))

    def _improve(self, path: Path, node: Node) -> Node:
        """Replace subtrees by optimal ones, lowest first.

        That tightens the bound for the next, and gives a search that is stopped a better tree.
        """
        if isinstance(node, Split):
            true = self._improve((*path, 2 * node.test), node.true)
            node = Split(node.test, true, self._improve((*path, 2 * node.test + 1), node.false))
        bound = self.cost(node) + self.problem.tolerance
        cost, test = self.best_split(path, self.problem.max_depth, bound)
        return node if test == UNSOLVED or cost > bound else self._grow(path, test, self._solved)

    def _solved(self, path: Path) -> Node:
        """The optimal subtree below a split that the search chose, read from the cache."""
        _, test = self._solve_at(self.worker, path, self.problem.max_depth, math.inf)
        return self._grow(path, test, self._solved)

    def _grow(self, path: Path, test: int, child: Callable[[Path], Node]) -> Node:
        if test == LEAF:
            return self._leaf(path)
        return Split(test, child((*path, 2 * test)), child((*path, 2 * test + 1)))

    def _leaf(self, path: Path) -> Leaf:
        self.worker.stand_on(path)
        total = self.problem.by_word.shape[1]
        weights = self.worker.trail.counts[len(path), : self.problem.n_classes, total]
        return make_leaf(weights, self.problem.tolerance)

    def best_split(self, path: Path, lookahead: int, bound: float = math.inf) -> tuple[float, int]:
        """As the kernel `solve`, for the node at `path`, on all workers where that pays."""
        depth = self.problem.max_depth - len(path)
        lookahead = min(lookahead, depth - 1)
        work = self.problem.by_word.size * (2 * len(self.problem.by_test)) ** lookahead
        if len(self.workers) == 1 or depth < 3 or lookahead < 1 or work < _WORTH_THREADS:
            return self._solve_at(self.worker, path, lookahead, bound)
        found = self._solve_children(path, lookahead, bound)
        # One thread then walks the remembered costs in order, so ties fall as they always do.
        if not self.limit_reached():
            bound = min(bound, found[0] + self.problem.tolerance)
            final = self._solve_at(self.worker, path, lookahead, bound)
            found = min(found, final) if self.limit_reached() else final
        return found

    def _solve_children(self, path: Path, lookahead: int, bound: float) -> tuple[float, int]:
        """Hand out a node's tests to the workers, which share the cache and the best cost."""
        problem, best, lock = self.problem, (math.inf, UNSOLVED), threading.Lock()
        tests = iter(range(len(problem.by_test)))

        def work(worker: Worker) -> None:
            nonlocal best
            worker.stand_on(path)
            counts = worker.trail.counts[len(path)].astype(float)
            for test in tests:
                if self.limit_reached():
                    return
                if child_leaf_costs(problem, counts, test)[0] == math.inf:
                    continue
                limit, cost = min(bound, best[0] + problem.tolerance), 0.0
                for literal in (2 * test, 2 * test + 1):
                    side, below = self._solve_at(
                        worker, (*path, literal), lookahead - 1, limit - cost
                    )
                    cost += side
                    if below == UNSOLVED or self.limit_reached():
                        break
                else:
                    with lock:
                        best = min(best, (cost, test))

        with ThreadPoolExecutor(len(self.workers)) as pool:
            list(pool.map(work, self.workers))
        return best

    def _solve_at(
        self, worker: Worker, path: Path, lookahead: int, bound: float
    ) -> tuple[float, int]:
        leaf = worker.stand_on(path)
        if leaf <= 2 * self.problem.leaf_price:
            return leaf, LEAF
        return self._solve(worker, len(path), lookahead, bound)

    def _solve(self, worker: Worker, level: int, lookahead: int, bound: float) -> tuple[float, int]:
        return solve(self.problem, worker.trail, worker.pairs, self.cache, level, lookahead, bound)
