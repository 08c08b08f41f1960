"""Reads what a call's input implies: its files, its command, and the text that it replaces.

Agents agree on a handful of argument names, so one table serves them all.
"""

import re
from collections.abc import Mapping

import msgspec

from jev_transform.conversation.shell import UNKNOWN_SPAN, files_shown
from jev_transform.conversation.transcript import WHOLE_FILE, Call, Kind, Media, Status, strings_in

PATH_ARGUMENTS = ("filePath", "file_path", "notebook_path", "path", "filename", "file", "url")
COMMAND_ARGUMENTS = ("command", "cmd")
OLD_TEXT_ARGUMENTS = ("oldString", "old_string", "oldText", "old_text", "old_str")
PATCH_ARGUMENTS = ("patchText", "patch")

_PATCHED_FILE = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)", re.MULTILINE)
_PATCH_CONTEXT = re.compile(r"^[ -](.*)", re.MULTILINE)


class _Lines(msgspec.Struct, forbid_unknown_fields=True):
    offset: int | None = None
    limit: int | None = None


def make_call(
    tool: str,
    kind: Kind,
    given: object,
    status: Status,
    result: str = "",
    *,
    attachments: int = 0,
    media: tuple[Media, ...] = (),
    time: int | None = None,
    carries_rules: bool = False,
    cleared: bool = False,
) -> Call:
    """`given` is the input as the model wrote it, which need not be an object."""
    arguments = given if isinstance(given, dict) else {"input": given}
    path = _first(arguments, PATH_ARGUMENTS)
    paths: tuple[str, ...] = (path,) if path else ()
    span, command, replaced = WHOLE_FILE, "", ""
    if kind is Kind.READ:
        span = _span(arguments)
    elif kind is Kind.COMMAND:
        command = _first(arguments, COMMAND_ARGUMENTS)
        shown = files_shown(command)
        paths, span = shown.paths, shown.span
        kind = Kind.READ if shown.only_reads else kind
    elif kind is Kind.EDIT:
        patch = _first(arguments, PATCH_ARGUMENTS)
        paths += tuple(name.strip() for name in _PATCHED_FILE.findall(patch))
        replaced = "\n".join([*_old_texts(arguments), *_PATCH_CONTEXT.findall(patch)])
    return Call(
        tool=tool,
        kind=kind,
        input=arguments,
        status=status,
        result=result,
        attachments=max(attachments, len(media)),
        media=media,
        time=time,
        carries_rules=carries_rules,
        cleared=cleared,
        paths=tuple(path.replace("\\", "/") for path in paths),
        span=span,
        command=command,
        replaced=replaced,
    )


def _first(arguments: Mapping[str, object], names: tuple[str, ...]) -> str:
    return next((" ".join(strings_in(arguments[name])) for name in names if name in arguments), "")


def _span(arguments: Mapping[str, object]) -> tuple[int, int]:
    """Any other argument, such as `pages` or `start_line`, may select a part that we cannot place."""
    rest = {name: value for name, value in arguments.items() if name not in PATH_ARGUMENTS}
    try:
        lines = msgspec.convert(rest, _Lines, strict=False)  # models also write "40" and 40.0
    except msgspec.ValidationError:
        return UNKNOWN_SPAN
    first = max(lines.offset or 1, 1)
    return first, first + lines.limit - 1 if lines.limit else WHOLE_FILE[1]


def _old_texts(arguments: Mapping[str, object]) -> list[str]:
    edits = arguments.get("edits")
    each = [arguments, *edits] if isinstance(edits, list) else [arguments]
    return [text for edit in each if isinstance(edit, dict) and (text := _first(edit, OLD_TEXT_ARGUMENTS))]
