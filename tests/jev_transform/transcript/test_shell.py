import pytest
from hypothesis import given
from hypothesis import strategies as st

from jev_transform.transcript.messages import WHOLE_FILE, Kind
from jev_transform.transcript.paths import may_be_same, resolved
from jev_transform.transcript.shell import programs_run
from jev_transform.transcript.writes import files_replaced
from tests.jev_transform.builders import run


@pytest.mark.parametrize(
    ("command", "paths", "span"),
    [
        ("cat a.py", ("a.py",), WHOLE_FILE),
        ("cd src && cat 'my file.py' b.py 2>/dev/null", ("src/my file.py", "src/b.py"), WHOLE_FILE),
        ("sed -n '10,80p' a.py", ("a.py",), (10, 80)),
        ("nl -ba a.py | sed -n 5,9p", ("a.py",), (5, 9)),
        ("head -n 40 a.py", ("a.py",), (0, 0)),
        ("Get-Content -Path src\\a.cs -TotalCount 50", ("src/a.cs",), (0, 0)),
    ],
)
def test_command_that_only_shows_files_is_a_read(command, paths, span):
    call = run(command)
    assert (call.kind, call.paths, call.span) == (Kind.READ, paths, span)


@pytest.mark.parametrize(
    "command",
    [
        "cat a > b",
        "cat <<EOF\nx\nEOF",
        "sed -i 's/a/b/' a.py",
        "cat a.py && rm a.py",
        "make | head -5",
        "cat $(gen)",
        "",
    ],
)
def test_command_that_does_more_is_not(command):
    assert run(command).kind is Kind.COMMAND


PIECES = ["cat ", "cd ", "sed -n ", "tee ", "echo ", "a", "/", "..", "\\", " ", "\n", "'", '"', "`", "$(", "(", ")"]
PIECES += ["|", "&", ";", "<", "<<", "<<E\n", "E\n", ">", "2>&1", "-", "1,9p", "C:", "~", "\0", "é", "\ud83d"]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.sampled_from(["", "/repo", "C:\\repo"]))
def test_any_command_can_be_read_and_its_paths_resolve_to_one_spelling(command, directory):
    call = run(command, "text")
    assert all(program is not None for program, _ in programs_run(command))
    for path in (*call.paths, *files_replaced(call), command):
        once = resolved(path, directory)
        assert "\\" not in once and may_be_same(once, once)
