"""Adds a setting, or one entry of a list, to a JSON file with comments, and takes it out again.

The file is the user's, so it is never parsed and dumped: only our own characters are put in or taken out. A list
or a file that we had to create is spelt in a way of its own, so that we know to take that out too.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from bridge.hosts.user_files import read_text, write_text
from jev_transform.errors import InputError

_COMMENT = r"//[^\r\n]*+|/\*.*?\*/"
_PIECE = re.compile(rf'[\s\ufeff]++|{_COMMENT}|(?P<token>"(?:[^"\\\n]|\\.)*+"|[\w.+-]++|.)', re.DOTALL)
_LINE_BREAK = re.compile(r"[ \t]*+\r?\n[ \t]*+")
_OWN_FILE, _OWN_OBJECT = "{{\n  {}\n}}\n", "\n{{ {} }}\n"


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
    if not text or key not in _settings(tokens := _tokens(text)):
        return with_member(text, key, [entry])
    if has_entry(text, key, entry):
        return text
    return _put_first(text, tokens, _list_in(tokens, key), json.dumps(entry))


def without_entry(text: str, key: str, entry: str) -> str | None:
    """Returns the text without the entry, or None if the whole file was ours. Raises `ValueError` for bad JSON."""
    if not has_entry(text, key, entry):
        return text
    tokens = _tokens(text)
    opening = _list_in(tokens, key)
    if text.startswith(_own_member(key, [entry]), tokens[opening - 2].start):
        return without_member(text, key, [entry])
    found = next(at for at in range(opening, len(tokens)) if tokens[at].text.replace("\\/", "/") == json.dumps(entry))
    # An entry with options reaches from the bracket before it to the bracket after it.
    first = next(at for at in range(found, 0, -1) if tokens[at].depth == 2)
    last = next(at for at in range(found, len(tokens)) if tokens[at].depth == 2)
    return without_entry(_taken_out(text, tokens, first, last), key, entry)


def with_member(text: str | None, key: str, value: str | list[str]) -> str:
    """Raises `ValueError` for bad JSON, and if the user has given the key another value."""
    member = _own_member(key, value)
    if text is None:
        return _OWN_FILE.format(member)
    if not (tokens := _tokens(text)):
        return text + _OWN_OBJECT.format(member)
    if (settings := _settings(tokens)).get(key, value) != value:
        raise ValueError(f'"{key}" has a value of your own')
    return text if key in settings else _put_first(text, tokens, 0, member)


def without_member(text: str, key: str, value: str | list[str]) -> str | None:
    member, tokens = _own_member(key, value), _tokens(text)
    if text == _OWN_FILE.format(member):
        return None
    if text.endswith(_OWN_OBJECT.format(member)):
        return text.removesuffix(_OWN_OBJECT.format(member))
    if _settings(tokens).get(key) != value:
        return text
    at = _value_in(tokens, key)
    return _taken_out(text, tokens, at - 2, at + 2 * isinstance(value, list))


def edit_file(path: Path, change: Callable[[str | None], str | None], by_hand: str) -> None:
    """Raises `InputError` if the file cannot be changed. `by_hand` says what the user can do then."""
    try:
        changed = change(read_text(path) if path.exists() else None)
        if changed is None and not path.is_symlink():
            path.unlink()
        else:
            write_text(path, "{}\n" if changed is None else changed)
    except (ValueError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"{path} is left as it is: {cause}. {by_hand} yourself, or mend it and try again.") from None


def _own_member(key: str, value: str | list[str]) -> str:
    return f"{json.dumps(key)}: " + (json.dumps(value) if isinstance(value, str) else f"[ {json.dumps(value[0])} ]")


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


def _value_in(tokens: list[_Token], key: str) -> int:
    """Returns the place at which the key's value begins. Of a repeated key, the last one counts."""
    name = json.dumps(key)
    return max(
        at + 2 for at, each in enumerate(tokens) if (each.depth, each.text) == (1, name) and tokens[at + 1].text == ":"
    )


def _list_in(tokens: list[_Token], key: str) -> int:
    if tokens[opening := _value_in(tokens, key)].text != "[":
        raise ValueError(f'"{key}" is not a list')
    return opening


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
