"""The one step for all text that leaves the process or is made to be shared: Jev's requests, pages, reports and logs.

It errs towards hiding, since Jev ranks calls well enough without a value. It takes linear time on any text.
"""

import re
from collections.abc import Iterator

MASK = "[masked]"

# Control characters, the marks that change the direction of text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def shareable(text: str, secrets: tuple[str, ...] = (), *, lines: bool = False) -> str:
    """Returns the text for a terminal, a page or a log: `masked`, and then `printable`."""
    return printable(masked(text, secrets), lines=lines)


def masked(text: str, secrets: tuple[str, ...] = ()) -> str:
    """Hides `secrets` and all that looks like one. Mask a text before shortening it, or a secret may lose its name."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, MASK)
    kept, position = [], 0
    for start, end in secret_spans(text):
        kept.append(text[position:start])
        position = end
    return MASK.join([*kept, text[position:]])


def values_to_show(arguments: object) -> Iterator[str]:
    """Returns the strings inside a call's input, in order, with a mask for each that has the name of a secret."""
    from jev_transform.privacy.names import Secrecy, secrecy_of

    pending = [arguments]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            pending += reversed(
                [MASK if secrecy_of(str(name)) > Secrecy.MAYBE else each for name, each in item.items()]
            )
        elif isinstance(item, list):
            pending += reversed(item)


def printable(text: str, *, lines: bool = False) -> str:
    """Spells out what could steer a terminal or reorder text. With `lines`, newlines and tabs stay as they are."""
    kept = "\n\t" if lines else ""
    return _UNPRINTABLE.sub(lambda match: match[0] if match[0] in kept else ascii(match[0])[1:-1], text)


def secret_spans(text: str) -> Iterator[tuple[int, int]]:
    """Returns the stretches to hide, in order, with those that overlap joined."""
    # Compiling the patterns takes a while, and a worker that is starting has nothing to mask yet.
    from jev_transform.privacy.positions import secrets_by_position
    from jev_transform.privacy.shapes import secrets_by_shape

    first = last = -1
    for start, end in sorted([*secrets_by_position(text), *secrets_by_shape(text)]):
        if start > last:
            if last > first:
                yield first, last
            first = start
        last = max(last, end)
    if last > first:
        yield first, last
