"""Writes out the chosen pieces, with a mark that counts what is missing in each gap."""

from collections import Counter
from collections.abc import Callable
from itertools import groupby

from jev_transform.text.shapes.choosing import GAP_CHARS
from jev_transform.text.shapes.pieces import Piece

_OF_A_LIST = ("row", "item")
_HOLDS_OTHERS = ("field", "item")


def written(pieces: list[Piece], kept: set[Piece], original: Callable[[int, int], str]) -> tuple[str, int]:
    """Returns the text, and how much of it is the original's. `original` gives the text between two offsets."""
    totals = Counter((piece.parent, piece.unit) for piece in pieces if piece.unit in _OF_A_LIST)
    kept = kept | _in_short_gaps(pieces, kept)
    parts, size = [], 0
    for is_kept, group in groupby(pieces, kept.__contains__):
        run = list(group)
        if is_kept:
            text = original(run[0].start, run[-1].end)
            size += len(text)
            parts.append(_without_leading_space(text))
        else:
            parts.append(_gap_mark(run, kept, totals))
    return "\n".join(parts), size


def _in_short_gaps(pieces: list[Piece], kept: set[Piece]) -> set[Piece]:
    """Returns the pieces that take less room than their mark would."""
    gaps = (list(group) for is_kept, group in groupby(pieces, kept.__contains__) if not is_kept)
    return {piece for gap in gaps if gap[-1].end - gap[0].start <= GAP_CHARS for piece in gap}


def _without_leading_space(text: str) -> str:
    """A piece that begins a line keeps its indentation."""
    blank = text[: len(text) - len(text.lstrip())]
    return text[blank.rfind("\n") + 1 :] if "\n" in blank else text.lstrip()


def _gap_mark(gap: list[Piece], kept: set[Piece], totals: Counter[tuple[Piece | None, str]]) -> str:
    """A missing record counts as one, whatever it holds."""
    counted = [
        piece
        for piece in gap
        if piece.unit and (not piece.parent or piece.parent in kept or piece.parent.unit not in _HOLDS_OTHERS)
    ]
    lists = {(piece.parent, piece.unit) for piece in counted}
    if len(lists) == 1 and (total := totals[lists.pop()]) > len(counted):
        return f"[... {len(counted)} of {total} {counted[0].unit}s]"
    units = Counter(piece.unit for piece in counted)
    if not units or "sentence" in units:
        return f"[... {gap[-1].end - gap[0].start} chars]"
    counts = ", ".join(f"{count} {unit}{'s' if count > 1 else ''}" for unit, count in units.items())
    return f"[... {counts}]"
