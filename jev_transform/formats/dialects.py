"""What each host calls its tools, and how it writes its own notes. Any reader can be given any dialect."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from jev_transform.formats.guesses import guessed_kind
from jev_transform.transcript.messages import Kind

NEVER = re.compile(r"(?!)")


class Dialect(NamedTuple):
    kinds: Mapping[str, Kind]
    """What each of the host's own tools does."""
    note: re.Pattern[str] = NEVER
    """How the host begins a text that it writes in the user's place."""
    failure: re.Pattern[str] = NEVER
    """How a result begins that reports a failure, where the format has no flag for one."""
    report: re.Pattern[str] = NEVER
    """How a note begins that only reports an outcome. Unlike an instruction, it may be cut when it is old."""

    def kind_of(self, tool: str, given: object) -> Kind:
        """Returns what this call does. For a tool that is not the host's own, it is guessed from the name."""
        kind = self.kinds.get(tool) or _KINDS.get(_bare(tool)) or _kind_after_server_name(tool)
        kind = guessed_kind(tool, given) if kind is Kind.OTHER else kind
        # Anthropic's text editor is one tool for reading and for editing.
        views = isinstance(given, dict) and given.get("command") == "view"
        return Kind.READ if kind is Kind.EDIT and views else kind


def _kinds(**names: str) -> dict[str, Kind]:
    return {name: Kind(kind) for kind, listed in names.items() for name in listed.split()}


OPENCODE = Dialect(
    _kinds(read="read", search="grep glob list", web="webfetch websearch codesearch", command="bash shell")
    | _kinds(edit="edit multiedit write patch apply_patch", todo="todowrite todoread", subagent="task subagent")
    | _kinds(skill="skill", question="question")
)
CLAUDE_CODE = Dialect(
    _kinds(read="Read NotebookRead", search="Grep Glob LS", web="WebFetch WebSearch", command="Bash PowerShell")
    | _kinds(edit="Edit MultiEdit Write NotebookEdit", todo="TodoWrite TaskList", subagent="Agent Task TaskOutput")
    | _kinds(skill="Skill", question="AskUserQuestion ExitPlanMode"),
    note=re.compile(
        r"\s*(?:<(?:task-notification|teammate-message|system-reminder|local-command-\w+|bash-std(?:out|err))\b"
        r"|\[Request interrupted by user|This session is being continued from a previous conversation)"
    ),
    report=re.compile(
        r"\s*<(?:task-notification|local-command-stdout|bash-stdout"
        r"""|teammate-message(?! teammate_id="team-lead"))\b"""
    ),
)
CODEX = Dialect(
    _kinds(read="view_image", command="shell_command write_stdin", question="request_user_input"),
    note=re.compile(
        r"# AGENTS\.md instructions"
        r"|<(?:environment_context|user_instructions|turn_aborted|subagent_notification|user_shell_command)>"
    ),
    report=re.compile(r"<(?:subagent_notification|user_shell_command)>"),
    failure=re.compile(
        r"(?:Chunk ID: .*\nWall time: .*\n)?(?:Process exited with code|Exit code:) -?[1-9]"
        r"|apply_patch verification failed"
    ),
)
PI = Dialect(
    _kinds(read="read", search="grep find ls", command="bash powershell", edit="edit write")
    # These are not built in. They are the names that Pi's example extensions use.
    | _kinds(todo="todo", subagent="subagent", question="question questionnaire")
)
DSH = Dialect(
    _kinds(read="read read_image", search="grep glob", web="web_fetch web_search", command="bash pwsh")
    | _kinds(edit="edit write str_replace_editor", subagent="subagent subagent_fork", todo="todo_write")
    | _kinds(skill="skill", question="ask_user_question")
)
ANY = Dialect(
    {name: kind for each in (OPENCODE, CLAUDE_CODE, CODEX, PI, DSH) for name, kind in each.kinds.items()},
    re.compile(f"{CLAUDE_CODE.note.pattern}|{CODEX.note.pattern}"),
    CODEX.failure,
    re.compile(f"{CLAUDE_CODE.report.pattern}|{CODEX.report.pattern}"),
)
"""For messages from an unknown program, which may be relaying those of any host."""

_NAMES = {
    Kind.READ: "read read_file read_text_file file_read view view_file open_file cat view_image",
    Kind.SEARCH: "grep rg glob ls find find_files search_files grep_search file_search codebase_search search_code "
    "list_dir list_directory list_files",
    Kind.WEB: "fetch fetch_url web_fetch web_search search_web",
    Kind.COMMAND: "bash shell terminal powershell exec run_command execute_command exec_command execute_bash "
    "run_shell_command run_terminal_cmd shell_command local_shell write_stdin",
    Kind.EDIT: "edit edit_file multi_edit write write_file write_to_file save_file file_write create_file"
    " create_or_update_file overwrite_file replace_in_file str_replace "
    "search_replace apply_patch patch str_replace_editor str_replace_based_edit_tool",
    Kind.TODO: "todo_write todo_read write_todos update_plan",
    Kind.SKILL: "skill load_skill use_skill activate_skill",
    Kind.SUBAGENT: "task agent subagent delegate spawn_agent",
    Kind.QUESTION: "question ask_user ask_user_question ask_followup_question "
    "ask_question ask_human questionnaire request_user_input",
}


def _bare(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


_KINDS = {_bare(name): kind for kind, names in _NAMES.items() for name in names.split()}
_ENDINGS = {f"_{name}": kind for kind, names in _NAMES.items() for name in names.split() if "_" in name}


def _kind_after_server_name(tool: str) -> Kind:
    """Hosts put an MCP server's name before its tool's. A single word, as in `mark_as_read`, says too little."""
    name = tool.lower().replace("-", "_")
    return next((kind for ending, kind in _ENDINGS.items() if name.endswith(ending)), Kind.OTHER)
