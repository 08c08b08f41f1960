"""Reads what a call's input implies: its files, its command, and the text that it quotes.

Agents agree on a handful of argument names, so one table serves them all.
"""

import re
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from jev_transform.transcript.markers import is_refusal
from jev_transform.transcript.messages import UNKNOWN_SPAN, WHOLE_FILE, Call, Kind, Media, Status, strings_in
from jev_transform.transcript.paths import joined
from jev_transform.transcript.scripts import calls_in
from jev_transform.transcript.shell import files_shown
from jev_transform.transcript.spans import Returned, returned_by_shell, returned_by_tool

PATH_ARGUMENTS = ("filePath", "file_path", "notebook_path", "path", "filename", "file", "target_file", "url")
FOLDER_ARGUMENTS = ("workdir", "cwd", "working_directory", "directory")
COMMAND_ARGUMENTS = ("command", "cmd")
OLD_TEXT_ARGUMENTS = ("oldString", "old_string", "oldText", "old_text", "old_str", "old_content", "search")
REMARKS = ("explanation", "description", "reason", "purpose", "intent", "thought", "encoding", "command")
"""Arguments of a read that select no part of the file."""
PATCH_ARGUMENTS = ("patchText", "patch", "input", "diff")

SCRIPTED_TOOLS = {
    **dict.fromkeys(["exec_command", "shell_command", "write_stdin"], Kind.COMMAND),
    **{"apply_patch": Kind.EDIT, "view_image": Kind.READ, "update_plan": Kind.TODO},
}
LONGEST_SCRIPT = 4000

_FAILED_SCRIPT = re.compile(r'\AScript (?:failed|error)|"exit_code": ?-?[1-9]|apply_patch verification failed')
_RESHAPES = re.compile(r"\.(?:slice|substring|split|match|replace|length)\b")
_NAMED_DOCUMENT = re.compile(r"(?<![\w./~-])[\w./~-]{1,300}\.md\b")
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
    id: str = "",
    attachments: int = 0,
    media: tuple[Media, ...] = (),
    time: int | None = None,
    carries_rules: bool = False,
    cleared: bool = False,
    opaque: bool = False,
) -> Call:
    """Builds a call, with all that its input implies. `given` is the input as the model wrote it, in any form."""
    arguments = given if isinstance(given, dict) else {"input": given}
    path = first_of(arguments, PATH_ARGUMENTS)
    paths: tuple[str, ...] = (path,) if path else ()
    lines, command, replaced = Returned(WHOLE_FILE, False), "", ""
    folder = first_of(arguments, FOLDER_ARGUMENTS)
    if kind is Kind.READ:
        lines = returned_by_tool(result, _span(arguments))
    elif kind is Kind.COMMAND:
        command = _command(arguments)
        shown = files_shown(command)
        paths, lines = shown.paths, returned_by_shell(result, shown.span) if shown.paths else lines
        kind = Kind.READ if shown.only_reads else kind
    elif kind is Kind.EDIT:
        patch = first_of(arguments, PATCH_ARGUMENTS)
        paths += tuple(name.strip() for name in _PATCHED_FILE.findall(patch))
        replaced = "\n".join([*old_texts(arguments), *_PATCH_CONTEXT.findall(patch)])
    call = Call(
        tool=tool,
        kind=kind,
        input=arguments,
        status=Status.FAILED if status is Status.OK and is_refusal(result) else status,
        opaque=opaque,
        result=result,
        id=id,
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
    script = first_of(arguments, ("input",)) if tool.rpartition(".")[2] == "exec" else ""
    return _as_its_inner_calls(call, script) if "tools." in script else call


def _as_its_inner_calls(call: Call, script: str) -> Call:
    """Makes a script count as the calls in it. One that we cannot follow counts as a command that may do anything."""
    written = calls_in(script)
    inner = [
        make_call(tool, SCRIPTED_TOOLS.get(tool, Kind.OTHER), given, call.status, call.result)
        for tool, given in written
        if given is not None
    ]
    status = Status.FAILED if call.status is Status.OK and _FAILED_SCRIPT.search(call.result[:1000]) else call.status
    kinds, commands = {each.kind for each in inner}, "\n".join(each.command for each in inner if each.command)
    if not inner or len(inner) < len(written):
        whole = Call(tool=call.tool, kind=Kind.OTHER, input=call.input, status=call.status)
        inner, kinds = [*inner, whole], {Kind.COMMAND}
        inner += [replace(whole, input={}, paths=(path,)) for path in _NAMED_DOCUMENT.findall(script[:LONGEST_SCRIPT])]
    kinds -= {Kind.TODO} if len(kinds) > 1 else set()
    kind = kinds.pop() if len(kinds) == 1 else Kind.COMMAND
    paths = tuple(path for each in inner if kind is Kind.EDIT or each.kind is not Kind.EDIT for path in each.paths)
    call = replace(call, kind=kind, status=status, paths=paths, command=commands, inner=tuple(inner))
    if len(inner) > 1 or _RESHAPES.search(script):
        return replace(call, span=UNKNOWN_SPAN, replaced="\n".join(each.replaced for each in inner))
    return replace(call, span=inner[0].span, to_end=inner[0].to_end, folder=inner[0].folder, replaced=inner[0].replaced)


def _command(arguments: Mapping[str, object]) -> str:
    """Some agents give a command as the list `["bash", "-c", script]`."""
    match arguments.get("command"):
        case [str(), "-c" | "-lc", str(script)]:
            return script
    return first_of(arguments, COMMAND_ARGUMENTS)


def first_of(arguments: Mapping[str, object], names: tuple[str, ...]) -> str:
    for name in names:
        if name in arguments:
            return " ".join(strings_in(arguments[name]))
    return ""


def _span(arguments: Mapping[str, object]) -> tuple[int, int]:
    """Any other argument, such as `pages` or `start_line`, may select a part that we cannot place."""
    rest = {name: value for name, value in arguments.items() if name not in PATH_ARGUMENTS + REMARKS and value}
    try:
        lines = msgspec.convert(rest, _Lines, strict=False)  # models also write "40" and 40.0
    except msgspec.ValidationError:
        return UNKNOWN_SPAN
    first = max(lines.offset or 1, 1)
    return first, first + lines.limit - 1 if lines.limit else WHOLE_FILE[1]


def old_texts(arguments: Mapping[str, object]) -> list[str]:
    edits = arguments.get("edits")
    each = [arguments, *edits] if isinstance(edits, list) else [arguments]
    return [text for edit in each if isinstance(edit, dict) and (text := first_of(edit, OLD_TEXT_ARGUMENTS))]
