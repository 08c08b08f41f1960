"""Reads what a call's input implies: its files, its command, and the text that it replaces.

Agents agree on a handful of argument names, so one table serves them all.
"""

import re
from collections.abc import Mapping

import msgspec

from jev_transform.conversation.paths import joined
from jev_transform.conversation.shell import files_retyped, files_shown, may_write
from jev_transform.conversation.spans import Returned, returned_by_shell, returned_by_tool
from jev_transform.conversation.transcript import UNKNOWN_SPAN, WHOLE_FILE, Call, Kind, Media, Status, strings_in

PATH_ARGUMENTS = ("filePath", "file_path", "notebook_path", "path", "filename", "file", "target_file", "url")
FOLDER_ARGUMENTS = ("workdir", "cwd", "working_directory", "directory")
CONTENT_ARGUMENTS = ("content", "contents", "file_text", "text")
COMMAND_ARGUMENTS = ("command", "cmd")
OLD_TEXT_ARGUMENTS = ("oldString", "old_string", "oldText", "old_text", "old_str")
NEW_TEXT_ARGUMENTS = ("newString", "new_string", "newText", "new_text", "new_str")
PATCH_ARGUMENTS = ("patchText", "patch", "input", "diff")

_PATCHED_FILE = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)", re.MULTILINE)
_ADDED_FILE = re.compile(r"^\*\*\* Add File: (.+)", re.MULTILINE)
_PATCH_ADDITION = re.compile(r"^\+(.*)", re.MULTILINE)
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
    lines, command, replaced = Returned(WHOLE_FILE, False), "", ""
    folder = _first(arguments, FOLDER_ARGUMENTS)
    if kind is Kind.READ:
        lines = returned_by_tool(result, _span(arguments))
    elif kind is Kind.COMMAND:
        command = _command(arguments)
        shown = files_shown(command)
        paths, lines = shown.paths, returned_by_shell(result, shown.span) if shown.paths else lines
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
        paths=tuple(joined(folder, path) for path in paths),
        span=lines.span,
        to_end=lines.to_end,
        numbered=lines.numbered,
        folder=folder,
        command=command,
        replaced=replaced,
    )


def text_written(call: Call) -> str:
    """The text that the call may put into a file. What an edit takes out of the file is not part of it."""
    if call.kind is Kind.COMMAND:
        return call.command if may_write(call.command) else ""
    if call.kind is not Kind.EDIT and not (call.kind is Kind.OTHER and (call.paths or "files" in call.input)):
        return ""
    patch = _first(call.input, PATCH_ARGUMENTS)
    taken_out = {patch, *_old_texts(call.input), *call.paths, _first(call.input, PATH_ARGUMENTS)}
    return "\n".join(
        [*(text for text in strings_in(call.input) if text not in taken_out), *_PATCH_ADDITION.findall(patch)]
    )


def files_replaced(call: Call) -> list[str]:
    """The files whose whole content the call replaces with text that the model typed."""
    if call.kind is Kind.COMMAND:
        paths = files_retyped(call.command) if may_write(call.command) else []
        paths += [name.strip() for name in _ADDED_FILE.findall(call.command) if "apply_patch" in call.command]
    elif call.kind is Kind.EDIT:
        paths = [name.strip() for name in _ADDED_FILE.findall(_first(call.input, PATCH_ARGUMENTS))]
        adds = call.input.get("append") or "append" in (call.input.get("mode"), call.input.get("command"))
        # opencode's `edit` replaces the whole file when the text to look for is empty.
        has_content = any(name in call.input for name in (*CONTENT_ARGUMENTS, *NEW_TEXT_ARGUMENTS))
        if has_content and not (call.replaced or adds or "insert_line" in call.input):
            paths += filter(None, [_first(call.input, PATH_ARGUMENTS)])
    else:
        return []
    return [joined(call.folder, path) for path in paths]


def _command(arguments: Mapping[str, object]) -> str:
    """Some agents give a command as the list `["bash", "-c", script]`."""
    match arguments.get("command"):
        case [str(), "-c" | "-lc", str(script)]:
            return script
    return _first(arguments, COMMAND_ARGUMENTS)


def _first(arguments: Mapping[str, object], names: tuple[str, ...]) -> str:
    for name in names:
        if name in arguments:
            return " ".join(strings_in(arguments[name]))
    return ""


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
