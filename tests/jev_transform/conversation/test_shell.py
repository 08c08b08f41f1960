import pytest

from jev_transform.conversation.transcript import WHOLE_FILE, Kind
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
