"""Chooses the pieces that stay: what the result came to, what was named, what is unusual, and then fresh names."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from heapq import heappop, heappush
from math import fsum, log

from jev_transform.evidence.quotes import Offsets, words_in
from jev_transform.evidence.signals import Signals
from jev_transform.text.shapes.pieces import Piece, Rank

ALLOWANCES = {Rank.ESSENTIAL: 6000, Rank.FAILURE: 1200, Rank.UNUSUAL: 800, Rank.OVERVIEW: 400}
NAMED_CHARS = 1000
"""The characters that each of these may take, however small the budget."""
LARGEST_SHARE = 0.6
"""Only what is essential takes a stand-in past this share of its result."""
USERS_WEIGHT = 12
"""What the user has named counts this much more than what the model has."""
SMALL_RECORD = 400
"""A record of this size stays whole if one of its values is named or unusual."""
GAP_CHARS = 16
MOST_NAMESAKES = 3
"""A word that more pieces have singles none of them out."""
MOST_MISSES = 200
DEAREST_NAME = 60
"""A piece of a page is not worth more characters than this for each name of ordinary worth."""
PROSE_COST = 1 / 3
"""Since only such cheap pieces of a page are taken, they count against the budget by this share."""
IN_PROSE = 0.3
"""A name that stands only in prose, and never as code, has this much of the worth."""
SHORTEST_ID = 4

_ID = re.compile(r"\d\d|@|[a-z][_-]?\d")
_IN_LINK = re.compile(r"""(?:\]\(|(?:href|src|class)=["'])[^\s)"']*+\Z""")
_IN_ADDRESS = re.compile(r"https?://[^\s\"]*+\Z")
_OF_A_RECORD = ("row", "field", "item")
_BEFORE_A_VALUE = {"row": "|│,;\"'", "field": ":\"'", "item": "\"'", "line": ':"'}


class Choice:
    """The pieces that are chosen so far. Each comes with all that it needs."""

    def __init__(self, pieces: list[Piece]) -> None:
        self.kept: set[Piece] = set()
        self._pieces, self._ends = pieces, [piece.end for piece in pieces]
        self._left = LARGEST_SHARE * pieces[-1].end
        self._last: dict[Piece, Piece] = {}
        """The last of the pieces that stand under each one."""
        self._ranked: dict[Rank, list[Piece]] = defaultdict(list)
        for piece in reversed(pieces):
            if piece.parent:
                self._last.setdefault(piece.parent, self._last.get(piece, piece))
        for piece in pieces:
            self._ranked[piece.rank].append(piece)

    def piece_at(self, offset: int) -> Piece:
        return self._pieces[self._place(offset)]

    def require(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            self.kept |= self._missing([piece])

    def take_rank(self, rank: Rank) -> None:
        pieces, allowance = self._ranked[rank], ALLOWANCES[rank]
        if rank is Rank.OVERVIEW:
            pieces = sorted(pieces, key=_depth)
        self._take(pieces, allowance, past_the_share=rank is Rank.ESSENTIAL)
        if rank in (Rank.FAILURE, Rank.UNUSUAL):
            self._complete(pieces, allowance // 2)

    def take_named(self, said: Mapping[str, bool]) -> None:
        """Takes the pieces that the conversation singles out. `said` tells of each word whether the user said it."""
        holders: dict[str, list[Piece]] = defaultdict(list)
        for piece in self._pieces:
            if piece.rank is not Rank.NOISE and len(piece.text) <= NAMED_CHARS:
                for word in filter(said.__contains__, dict.fromkeys(words_in(piece.text.lower()))):
                    holders[word].append(piece)
        worth: Counter[Piece] = Counter()
        for word, own in holders.items():
            for piece in own if len(own) <= MOST_NAMESAKES else ():
                if _is_a_name(word, piece, said[word]):
                    worth[piece] += (USERS_WEIGHT if said[word] else 1) * MOST_NAMESAKES // len(own)
        named = [piece for piece, _ in worth.most_common()]
        is_wanted = any(weight > MOST_NAMESAKES for weight in worth.values())
        self._complete(named, self._take(named, NAMED_CHARS if is_wanted else NAMED_CHARS // 2))

    def take_names(self, names: Offsets, signals: Signals, budget: int) -> None:
        """Takes, again and again, the piece that adds the most of these names for its size."""
        worth: dict[bytes, float] = {}
        held: dict[Piece, set[bytes]] = defaultdict(set)
        for name, offsets in names.items() if budget > 0 else ():
            places = ((self.piece_at(offset), offset) for offset in offsets[:MOST_MISSES])
            homes = [home for home, offset in places if home.rank is not Rank.NOISE and not _is_in_link(home, offset)]
            if homes and self.kept.isdisjoint(homes):
                worth[name] = _worth(name, homes, signals)
                for home in homes:
                    held[home].add(name)

        def place_in_queue(piece: Piece) -> tuple[float, int, Piece]:
            neighbours = (self.piece_at(piece.start - 1), self.piece_at(piece.end))
            cost = piece.end - piece.start + GAP_CHARS * self.kept.isdisjoint(neighbours)
            return -fsum(worth.get(name, 0) for name in held[piece]) / cost, piece.start, piece

        queue, misses = sorted(map(place_in_queue, held)), 0
        while queue and misses < MOST_MISSES:
            place = heappop(queue)
            if (now := place_in_queue(place[2])) != place:  # Some of its names have been taken meanwhile.
                if now[0]:
                    heappush(queue, now)
            elif place[2].is_prose and -place[0] * DEAREST_NAME < 1:
                continue
            elif cost := self._add([place[2]], min(budget, self._left)):
                own = min(cost, place[2].end - place[2].start + GAP_CHARS)
                budget -= int(PROSE_COST * own) if place[2].is_prose else cost
                for name in held[place[2]]:
                    worth.pop(name, None)
                for neighbour in held.keys() & {self.piece_at(place[2].start - 1), self.piece_at(place[2].end)}:
                    heappush(queue, place_in_queue(neighbour))
            else:
                misses += 1

    def take_opening(self, allowance: int) -> None:
        """Takes the first ordinary pieces, which show what the others are like."""
        # A bracket comes with what it holds, and says nothing by itself.
        pieces = (each for each in self._ranked[Rank.ORDINARY] if each.unit and not each.text.endswith(("{", "[")))
        self._take(pieces, allowance, most_misses=1)

    def _take(
        self, pieces: Iterable[Piece], allowance: int, *, past_the_share: bool = False, most_misses: int = MOST_MISSES
    ) -> int:
        """Takes those that fit, in order, and returns what is left of the allowance."""
        for piece in pieces:
            if cost := self._add([piece], allowance if past_the_share else min(allowance, self._left)):
                allowance -= cost
            elif piece not in self.kept and not (most_misses := most_misses - 1):
                break
        return allowance

    def _complete(self, pieces: list[Piece], allowance: int) -> None:
        """Takes the rest of the small records that these pieces belong to."""
        for piece in filter(self.kept.__contains__, pieces[:MOST_MISSES]):
            for owner in filter(None, (piece.parent, piece)):
                last = self._last.get(owner, owner)
                if last.end - owner.start <= SMALL_RECORD:
                    record = self._pieces[self._place(owner.start) : self._place(last.start) + 1]
                    allowance -= self._add(record, min(allowance, self._left))
                    break

    def _add(self, pieces: list[Piece], most: float) -> int:
        missing = self._missing(pieces)
        ends = {each.end for each in missing}
        gaps = sum(each.start not in ends and self.piece_at(each.start - 1) not in self.kept for each in missing)
        cost = sum(each.end - each.start for each in missing) + GAP_CHARS * gaps
        if cost > most:
            return 0
        self.kept |= missing
        self._left -= cost
        return cost

    def _missing(self, pieces: list[Piece]) -> set[Piece]:
        missing, pending = set(), list(pieces)
        while pending:
            if (piece := pending.pop()) not in self.kept and piece not in missing:
                missing.add(piece)
                pending += [*piece.needs, piece.parent] if piece.parent else piece.needs
        return missing

    def _place(self, offset: int) -> int:
        return min(bisect_right(self._ends, offset), len(self._ends) - 1)


def _worth(name: bytes, homes: list[Piece], signals: Signals) -> float:
    """A name is worth more if it recurs and if it is code."""
    in_prose = all(home.is_prose and not home.is_code and "`" not in home.text for home in homes)
    worth = 1 + log((signals.recurrences.get(name, 0) + 1) * len(homes))
    return worth * (IN_PROSE if in_prose else 1)


def _is_in_link(piece: Piece, offset: int) -> bool:
    """The target of a link in a page is full of hashes and tracking codes, which only look like names."""
    at = max(0, offset - piece.end + len(piece.text))
    patterns = (_IN_LINK, _IN_ADDRESS) if piece.is_prose else (_IN_LINK,)
    return any(each.search(piece.text, max(0, at - SMALL_RECORD), at) for each in patterns)


def _depth(piece: Piece) -> int:
    depth = 0
    while piece.parent:
        depth, piece = depth + 1, piece.parent
    return depth


def _is_a_name(word: str, piece: Piece, by_user: bool) -> bool:
    """In prose, any word can be rare by chance. So it has to look like an id, or begin a short value of its own."""
    text = piece.text.lower()
    if len(word) >= SHORTEST_ID and _ID.search(word):
        return by_user or not piece.is_prose
    if by_user and len(word) >= SHORTEST_ID and "_" in word and piece.unit != "field":
        return True
    if piece.is_prose or (word.isdigit() and len(word) < (2 if by_user else 3)):
        return False
    before = _BEFORE_A_VALUE.get(piece.unit) if len(text) <= SMALL_RECORD else None
    at = text.rfind(word)
    opening = text[: max(at, 0)].rstrip()
    is_key = text[at + len(word) :].lstrip("\"'").startswith(":")
    is_proper = by_user and (piece.text[at : at + 1].isupper() or word.isdigit()) and piece.unit in _OF_A_RECORD
    begins_value = before is not None and (opening[-1:] in before if opening else piece.unit in _OF_A_RECORD)
    ends_value = not text[at + len(word) :].lstrip()[:1].isalpha()
    return not is_key and (is_proper or (begins_value and ends_value and (by_user or piece.unit in _OF_A_RECORD)))
