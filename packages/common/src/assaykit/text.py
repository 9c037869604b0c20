"""Text for a terminal."""

from collections.abc import Sequence


def inert(text: str, keep: str = "") -> str:
    """With control characters spelled out, but for those in `keep`: a terminal obeys none of it."""
    return "".join(c if c.isprintable() or c in keep else repr(c)[1:-1] for c in text)


def aligned(rows: Sequence[Sequence[str]], n_left: int | None = None) -> str:
    """A table. Its first `n_left` columns, by default all, are flush left, the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust if n_left is None or i < n_left else str.rjust for i in range(len(widths))]
    return "\n".join(
        "  ".join(pad(cell, n) for pad, cell, n in zip(pads, row, widths, strict=True)).rstrip()
        for row in rows
    )
