"""The conversation as Jev is shown it: a skeleton with no result bodies, and with secrets masked."""

import math
import string
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import accumulate

from jev_transform.conversation.transcript import Call, Message, well_formed
from jev_transform.privacy.masking import masked

GOAL_PROMPTS = 3
INPUT_CHARS = 200
NEWEST_MESSAGES = 6
NEIGHBOURS = 2
MARGIN_AFTER_HEAD, MARGIN_BEFORE_TAIL = 600, 4000
"""Text is masked beyond where it is cut, so that a cut cannot hide what marks a secret: even a private key's start."""

_LETTERS = (string.ascii_letters + " ").encode()
_DIGITS = string.digits.encode()


class Detail(IntEnum):
    FULL = 0
    SHORT = 1
    NAMES = 2
    """Tool names and file paths only, for a firewall that dislikes shell or SQL text."""


_HEAD_AND_TAIL = {Detail.FULL: (600, 300), Detail.SHORT: (120, 60)}


def jev_tokens(text: str) -> int:
    """Jev's tokenizer spends a token on every digit, and far more on symbols than on words."""
    plain = text.encode("ascii", "ignore")
    no_letters = plain.translate(None, _LETTERS)
    symbols = len(no_letters.translate(None, _DIGITS))
    dense = len(text) - len(plain) + len(no_letters) - symbols
    return math.ceil((len(plain) - len(no_letters)) / 3.7 + symbols * 0.75 + dense)


def label(number: int) -> str:
    return f"c{number}"


class Skeleton:
    def __init__(self, messages: Sequence[Message], include_text: bool, keys: tuple[str, ...]) -> None:
        self._messages = messages
        self._include_text = include_text
        self._keys = keys
        self._first_numbers = [0, *accumulate(len(message.calls) for message in messages)]
        self._blocks: dict[tuple[int, Detail], str] = {}

    def whole(self, detail: Detail) -> str:
        return self._render(range(len(self._messages)), detail)

    def around(self, own: Iterable[int], detail: Detail) -> str:
        """The first message, the newest ones, and the stretch around the messages in `own`."""
        count = len(self._messages)
        near = {at + step for at in own for step in range(-NEIGHBOURS, NEIGHBOURS + 1)}
        wanted = {0, *near, *range(count - NEWEST_MESSAGES, count)}
        return self._render(sorted(at for at in wanted if 0 <= at < count), detail)

    def input_of(self, call: Call, chars: int, detail: Detail) -> str:
        if detail is Detail.NAMES:
            return self._abridged(" ".join(call.paths), chars, 0)
        # Values keep their names, since a name is often all that marks a secret.
        pairs = (f"{name}={value}" for name, value in call.input.items())
        return self._abridged(" ".join(pairs), chars, 0)

    def tool_of(self, call: Call) -> str:
        return self._abridged(call.tool, 80, 0)

    def _render(self, indexes: Iterable[int], detail: Detail) -> str:
        rows, expected = [*(self._goal if self._shows_text(detail) else ()), "CONVERSATION"], 0
        for index in indexes:
            if index > expected:
                rows.append(f"({index - expected} messages left out)")
            if (index, detail) not in self._blocks:
                self._blocks[index, detail] = self._block(index, detail)
            rows.append(self._blocks[index, detail])
            expected = index + 1
        return "\n".join(filter(None, rows))

    def _shows_text(self, detail: Detail) -> bool:
        return self._include_text and detail is not Detail.NAMES

    @cached_property
    def _goal(self) -> list[str]:
        prompts = [message.texts for message in self._messages if message.role == "user" and message.texts]
        sizes = _HEAD_AND_TAIL[Detail.FULL]
        return ["GOAL", *(f"- {self._abridged(' '.join(texts), *sizes)}" for texts in prompts[-GOAL_PROMPTS:])]

    def _block(self, index: int, detail: Detail) -> str:
        message, rows = self._messages[index], []
        if self._shows_text(detail):
            sizes = _HEAD_AND_TAIL[detail]
            rows += [f" thinks: {self._abridged(text, *sizes)}" for text in message.reasoning if text]
            rows += [f" says: {self._abridged(text, *sizes)}" for text in message.texts]
        rows += [f" file: {self._abridged(name, INPUT_CHARS, 0)}" for name in message.files]
        for number, call in enumerate(message.calls, self._first_numbers[index]):
            shown = self.input_of(call, INPUT_CHARS if detail is Detail.FULL else 120, detail)
            rows.append(f" {label(number)} {self.tool_of(call)} {shown} -> {call.status} {len(call.result)} chars")
        return "\n".join([f"#{index} {message.role}", *rows]) if rows else ""

    def _abridged(self, text: str, head: int, tail: int) -> str:
        start, end = head + MARGIN_AFTER_HEAD, tail + MARGIN_BEFORE_TAIL if tail else 0
        if len(text) > start + end:
            text = f"{text[:start]}\n{text[len(text) - end :]}"
        text = " ".join(masked(text, self._keys).split())
        if len(text) > head + tail:
            text = f"{text[:head]}…{text[len(text) - tail :]}"
        return well_formed(text)
