"""The conversation as Jev is shown it: a skeleton with no result bodies, and with secrets masked."""

import math
import string
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import accumulate

from jev_transform.config.settings import Settings, names_in
from jev_transform.privacy.masking import MASK, masked
from jev_transform.privacy.names import Secrecy, secrecy_of
from jev_transform.transcript.messages import Call, Message, is_by_user, well_formed

GOAL_PROMPTS = 3
INPUT_CHARS = 200
SHORT_TEXT_CHARS = 180
FIXED_GOAL_CHARS = 2700
NEWEST_MESSAGES = 6
NEIGHBOURS = 2
MARGIN_AFTER_HEAD, MARGIN_BEFORE_TAIL = 600, 4000
"""We mask this much more text than we show, so that a secret keeps what marks it, such as a key's header."""

_LETTERS = (string.ascii_letters + " ").encode()
_DIGITS = string.digits.encode()


class Detail(IntEnum):
    FULL = 0
    SHORT = 1
    NAMES = 2
    """Tool names and file paths only, for a firewall that dislikes shell or SQL text."""


def jev_tokens(text: str) -> int:
    """Estimates Jev's tokens. It spends one on every digit, and far more on symbols than on words."""
    plain = text.encode("ascii", "ignore")
    no_letters = plain.translate(None, _LETTERS)
    symbols = len(no_letters.translate(None, _DIGITS))
    dense = len(text) - len(plain) + len(no_letters) - symbols
    return math.ceil((len(plain) - len(no_letters)) / 3.7 + symbols * 0.75 + dense)


def label(number: int) -> str:
    return f"c{number}"


class Skeleton:
    def __init__(self, messages: Sequence[Message], settings: Settings) -> None:
        self._messages, self._settings = messages, settings
        self._withheld, self._secrets = settings.withheld, settings.secrets
        self._first_numbers = [0, *accumulate(len(message.calls) for message in messages)]
        self._blocks: dict[tuple[int, Detail], str] = {}
        self.goal = self._goal_rows()

    def whole(self, detail: Detail) -> str:
        return self._render(range(len(self._messages)), detail)

    def around(self, own: Iterable[int], detail: Detail) -> str:
        """Returns the first message, the newest ones, and the stretch around the messages in `own`."""
        count = len(self._messages)
        near = {at + step for at in own for step in range(-NEIGHBOURS, NEIGHBOURS + 1)}
        wanted = {0, *near, *range(count - NEWEST_MESSAGES, count)}
        return self._render(sorted(at for at in wanted if 0 <= at < count), detail)

    def input_of(self, call: Call, chars: int, detail: Detail) -> str:
        if "inputs" in self._withheld:
            return ""
        if detail is Detail.NAMES:
            return self.abridged(" ".join(call.paths), chars, 0)
        # Values keep their names, since a name is often all that marks a secret.
        pairs = (
            f"{name}={MASK if secrecy_of(str(name)) > Secrecy.MAYBE else value}" for name, value in call.input.items()
        )
        return self.abridged(" ".join(pairs), chars, 0)

    def tool_of(self, call: Call) -> str:
        return self.abridged(call.tool, 80, 0)

    def _render(self, indexes: Iterable[int], detail: Detail) -> str:
        rows, expected = [*(() if detail is Detail.NAMES else self.goal), "CONVERSATION"], 0
        for index in indexes:
            if index > expected:
                rows.append(f"({index - expected} messages left out)")
            if (index, detail) not in self._blocks:
                self._blocks[index, detail] = self._block(index, detail)
            rows.append(self._blocks[index, detail])
            expected = index + 1
        return "\n".join(filter(None, rows))

    def _goal_rows(self) -> list[str]:
        """A fixed goal was written for Jev, so it is sent even if prompts are withheld."""
        if self._settings.goal and self._settings.state_include_text:
            return ["GOAL", f"- {self._text(self._settings.goal, FIXED_GOAL_CHARS)}"]
        if "user" in self._withheld or not self._settings.text_chars:
            return []
        prompts = [each.texts for each in self._messages if is_by_user(each) and each.texts]
        chars = self._settings.text_chars
        return ["GOAL", *(f"- {self._text(' '.join(texts), chars)}" for texts in prompts[-GOAL_PROMPTS:])]

    def _withholds_text_of(self, message: Message) -> bool:
        """What the host wrote, such as a summary, may repeat the words of any kind that is withheld."""
        return bool(self._withheld) if message.from_host else message.role in self._withheld

    def _block(self, index: int, detail: Detail) -> str:
        message, rows = self._messages[index], []
        chars = self._settings.text_chars if detail is Detail.FULL else min(self._settings.text_chars, SHORT_TEXT_CHARS)
        if chars and detail is not Detail.NAMES and not self._withholds_text_of(message):
            rows += [f" thinks: {self._text(text, chars)}" for text in message.reasoning if text]
            rows += [f" says: {self._text(text, chars)}" for text in message.texts]
        # `JEV_STATE_INCLUDE_TEXT=0` has always let the names of attached files through. `JEV_WITHHOLD` does not.
        if message.role not in names_in(self._settings.withhold):
            rows += [f" file: {self.abridged(name, INPUT_CHARS, 0)}" for name in message.files]
        for number, call in enumerate(message.calls, self._first_numbers[index]):
            shown = self.input_of(call, INPUT_CHARS if detail is Detail.FULL else 120, detail)
            rows.append(f" {label(number)} {self.tool_of(call)} {shown} -> {call.status} {len(call.result)} chars")
        return "\n".join([f"#{index} {message.role}", *rows]) if rows else ""

    def _text(self, text: str, chars: int) -> str:
        return self.abridged(text, chars - chars // 3, chars // 3)

    def abridged(self, text: str, head: int, tail: int) -> str:
        start, end = head + MARGIN_AFTER_HEAD, tail + MARGIN_BEFORE_TAIL if tail else 0
        if len(text) > start + end:
            text = f"{text[:start]}\n{text[len(text) - end :]}"
        text = " ".join(masked(text, self._secrets).split())
        if len(text) > head + tail:
            text = f"{text[:head]}…{text[len(text) - tail :]}"
        return well_formed(text)
