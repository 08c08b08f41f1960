"""Finds the tool calls that are written out in a script, as in Codex's code mode. It runs nothing."""

import re
from typing import NamedTuple

_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`(?:[^`\\]|\\.)*+`"""
_PIECE = re.compile(
    rf"""(?:const|let|var)\s+(?P<name>\w+)\s*=\s*(?P<value>{_STRING})(?=\s*[;\n])
      | {_STRING} | //[^\n]* | \btools\.(?P<tool>\w+)\s*\(\s*""",
    re.VERBOSE | re.DOTALL,
)
_VALUE = rf"""{_STRING}|[\w.-]+|\[(?:{_STRING}|[\w\s,.-])*+\]"""
_FIELD = re.compile(rf"""\s*["']?(?P<name>\w+)["']?\s*(?::\s*(?P<value>{_VALUE})\s*)?(?:,|(?=\}}))""", re.DOTALL)
_ALONE = re.compile(rf"(?P<value>{_STRING}|\w+)\s*\)", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}
_TEXT_FIELDS = ("cmd", "command", "workdir", "path")


class Written(NamedTuple):
    tool: str
    given: object
    """None if the script works its input out as it runs."""


def calls_in(script: str) -> list[Written]:
    constants: dict[str, str] = {}
    calls = []
    for piece in _PIECE.finditer(script):
        if piece["name"]:
            constants[piece["name"]] = piece["value"]
        elif piece["tool"]:
            calls.append(Written(piece["tool"], _input_at(script, piece.end(), constants)))
    return calls


def _input_at(script: str, start: int, constants: dict[str, str]) -> object:
    if alone := _ALONE.match(script, start):
        return _text_of(constants.get(alone["value"], alone["value"]))
    if not script.startswith("{", start):
        return None
    fields, position = {}, start + 1
    while field := _FIELD.match(script, position):
        value, position = field["value"] or field["name"], field.end()
        if (text := _text_of(constants.get(value, value))) is not None:
            fields[field["name"]] = text
        elif field["name"] in _TEXT_FIELDS:
            return None
    return fields if script[position : position + 80].lstrip().startswith("}") else None


def _text_of(literal: str) -> str | None:
    if literal[0] not in "\"'`" or (literal[0] == "`" and re.search(r"(?<!\\)\$\{", literal)):
        return None
    return _ESCAPE.sub(lambda m: _ESCAPED.get(m[3], m[3]) if m[3] else chr(int(m[1] or m[2], 16)), literal[1:-1])
