import pytest

from bridge.cli.parser import dispatch


@pytest.fixture
def said(capsys):
    """Runs a command in this process, checks its exit status, and gives all that it printed."""

    def run_here(*arguments, status=0):
        try:
            ended = dispatch(list(arguments))
        except SystemExit as exit:
            ended = exit.code
        printed = "".join(capsys.readouterr())
        assert ended == status, printed
        return printed

    return run_here
