"""Names that both the API and the commands' help need, without a heavy import."""

FAMILIES = ("genextreme", "norm", "lognorm", "gennorm", "uniform")
DISTS = (*FAMILIES, "empirical", "auto")
STRATEGIES = ("best", "pass")
SEARCH_CONNECTIVES = ("->", "and", "or", "xor", "<->")
