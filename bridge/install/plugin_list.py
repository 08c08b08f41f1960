"""Adds one entry to a list of plugins in a JSON file with comments, and takes it out again.

The file is the user's, so it is never parsed and dumped: only our own characters are put in or taken out. A list
or a file that we had to create is spelt in a way of its own, so that we know to take that out too.
"""

import json
import re
from typing import NamedTuple

_COMMENT = r"//[^\r\n]*+|/\*.*?\*/"
_PIECE = re.compile(rf'[\s\ufeff]++|{_COMMENT}|(?P<token>"(?:[^"\\\n]|\\.)*+"|[\w.+-]++|.)', re.DOTALL)
_LINE_BREAK = re.compile(r"[ \t]*+\r?\n[ \t]*+")


class _Token(NamedTuple):
    text: str
    start: int
    end: int
    depth: int
    """The number of brackets around it. A bracket counts as outside its own pair."""


def has_entry(text: str, key: str, entry: str) -> bool:
    """Tells whether the list has the entry, alone or with its options. Raises `ValueError` for bad JSON."""
    listed = _settings(_tokens(text)).get(key, [])
    return json.dumps(entry) in json.dumps(listed)


def with_entry(text: str | None, key: str, entry: str) -> str:
    """Returns the file's text with the entry. `text` is None for no file. Raises `ValueError` for bad JSON."""
    if text is None:
        return _own_file(key, entry)
    if has_entry(text, key, entry):
        return text
    tokens = _tokens(text)
    if not tokens:
        return text + _own_object(key, entry)
    if opening := _list_in(tokens, key):
        return _put_first(text, tokens, opening, json.dumps(entry))
    if key in _settings(tokens):
        raise ValueError(f'"{key}" is not a list')
    return _put_first(text, tokens, 0, _own_list(key, entry))


def without_entry(text: str, key: str, entry: str) -> str | None:
    """Returns the text without the entry, or None if the whole file was ours. Raises `ValueError` for bad JSON."""
    if text == _own_file(key, entry):
        return None
    if not has_entry(text, key, entry):
        return text
    if text.endswith(_own_object(key, entry)):
        return text.removesuffix(_own_object(key, entry))
    tokens = _tokens(text)
    opening = _list_in(tokens, key)
    if not opening:
        raise ValueError(f'"{key}" is not a list')
    if text.startswith(_own_list(key, entry), tokens[opening - 2].start):
        return _taken_out(text, tokens, opening - 2, opening + 2)
    found = next(at for at in range(opening, len(tokens)) if tokens[at].text.replace("\\/", "/") == json.dumps(entry))
    # An entry with options reaches from the bracket before it to the bracket after it.
    first = next(at for at in range(found, 0, -1) if tokens[at].depth == 2)
    last = next(at for at in range(found, len(tokens)) if tokens[at].depth == 2)
    return without_entry(_taken_out(text, tokens, first, last), key, entry)


def _own_list(key: str, entry: str) -> str:
    return f"{json.dumps(key)}: [ {json.dumps(entry)} ]"


def _own_object(key: str, entry: str) -> str:
    return f"\n{{ {_own_list(key, entry)} }}\n"


def _own_file(key: str, entry: str) -> str:
    return f"{{\n  {_own_list(key, entry)}\n}}\n"


def _tokens(text: str) -> list[_Token]:
    tokens, depth = [], 0
    for match in _PIECE.finditer(text):
        if word := match["token"]:
            depth -= word in ("]", "}")
            tokens.append(_Token(word, *match.span(), depth))
            depth += word in ("[", "{")
    return tokens


def _settings(tokens: list[_Token]) -> dict[str, object]:
    words = [token.text for token in tokens]
    strict = [word for at, word in enumerate(words) if not (word == "," and words[at + 1 : at + 2] in (["]"], ["}"]))]
    try:
        settings = json.loads(" ".join(strict) or "{}")
    except (json.JSONDecodeError, RecursionError):
        raise ValueError("it is not valid JSON") from None
    if not isinstance(settings, dict):
        raise ValueError("it does not hold a JSON object")
    return settings


def _list_in(tokens: list[_Token], key: str) -> int | None:
    """The place of the bracket that opens the key's list. Of a repeated key, the last one counts."""
    values = [
        at + 2
        for at, token in enumerate(tokens)
        if token.depth == 1 and token.text == json.dumps(key) and tokens[at + 1].text == ":"
    ]
    return values[-1] if values and tokens[values[-1]].text == "[" else None


def _put_first(text: str, tokens: list[_Token], opening: int, item: str) -> str:
    at = tokens[opening].end
    line_break = _LINE_BREAK.match(text, at)
    comma = "" if tokens[opening + 1].text in ("]", "}") else ","
    return f"{text[:at]}{line_break[0] if line_break else ''}{item}{comma}{text[at:]}"


def _taken_out(text: str, tokens: list[_Token], first: int, last: int) -> str:
    """Without these tokens, one comma beside them, and the line that they had to themselves."""
    before, after = tokens[first - 1], tokens[last + 1]
    start = before.end if _LINE_BREAK.fullmatch(text, before.end, tokens[first].start) else tokens[first].start
    spans = [(start, tokens[last].end), *[(each.start, each.end) for each in (after, before) if each.text == ","][:1]]
    for start, end in sorted(spans, reverse=True):
        text = text[:start] + text[end:]
    return text
