"""Guesses what a tool does from its name, for programs whose tools we have never seen."""

from jev_transform.conversation.transcript import Kind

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


def guessed_kind(tool: str, given: object) -> Kind:
    kind = _KINDS.get(_bare(tool)) or _kind_after_server_name(tool)
    # Anthropic's text editor is one tool for reading and for editing.
    views = isinstance(given, dict) and given.get("command") == "view"
    return Kind.READ if kind is Kind.EDIT and views else kind


def _kind_after_server_name(tool: str) -> Kind:
    """Hosts put an MCP server's name before its tool's. A single word, as in `mark_as_read`, says too little."""
    name = tool.lower().replace("-", "_")
    return next((kind for ending, kind in _ENDINGS.items() if name.endswith(ending)), Kind.OTHER)
