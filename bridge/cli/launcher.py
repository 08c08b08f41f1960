"""What plain `claude` and `codex` run once they are installed. It never stands between the user and the client.

It must work when the rest of the package does not, so all else is loaded only once a proxy is wanted.
"""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn
from zlib import crc32

from bridge.cli.programs import find_programs, starts_us, wait_for
from bridge.proxy.hook import PROXY_VARIABLE, SECRET_VARIABLE, UPSTREAM_VARIABLE

TRIED_VARIABLE, GIVEN_VARIABLE = "JEV_COMPACTION_TRIED", "JEV_COMPACTION_GIVEN"
"""The programs that we took for the client, and checksums of the arguments that the last of them got."""
MOST_TRIES = 3
_NOT_CARRIED = {
    "claude": """
        accept-program agents attach auth auto-mode doctor gateway import install kill login logout logs mcp plugin
        plugins purge rc remote-control respawn rm setup-token stop ultrareview update upgrade
        -h --help -v --version --background --bg --cloud --desktop --environment --rc --remote --remote-control
        --safe-mode --tmux""",
    "codex": """
        agents app app-server apply archive cloud completion debug delete doctor exec-server features help login
        logout mcp mcp-server migrate-nfs-db migrate-rollouts plugin queue remote-control sandbox unarchive update
        -h --help -V --version""",
}
"""Commands and options that ask no model, that a proxy would break, or whose session would outlive the proxy."""
CLIENTS = tuple(_NOT_CARRIED)


def start(client: str, arguments: Sequence[str], program: str = "", *, must_prune: bool = False) -> NoReturn:
    """Runs the client behind the proxy if it can, and else as it is. With `must_prune`, a failure is raised."""
    if not (tried := _tried_already(arguments)):
        leave_outer_launch()
    if not (program := program or _real_client(client, tried)):
        sys.exit(f"jev-compaction: `{client}` is not on PATH. Install it first.")
    if not tried and _is_carried(client, arguments):
        try:
            gc.disable()  # Loading makes no garbage, and is a fifth faster without the search for it.
            from bridge.cli.proxy import run_behind_proxy

            run_behind_proxy(client, program, arguments, is_talkative=must_prune)
        except Exception as error:  # It raises only before the client has started.
            if must_prune:
                raise
            print(f"jev-compaction: {client} starts without the proxy. {error}", file=sys.stderr, flush=True)
    environment = os.environ | note_of_start([*tried, program], arguments)
    if sys.platform == "win32":
        sys.exit(wait_for([program, *arguments], environment))
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the client would inherit that.
        signal.signal(number, signal.SIG_DFL)
    os.execve(program, [program, *arguments], environment)


def _real_client(client: str, tried: Sequence[str] = ()) -> str:
    """Returns the first program of this name on PATH that does not lead back to us, or nothing."""
    program = min((each for each in find_programs(client) if not starts_us(each)), key=tried.count, default="")
    return program if tried.count(program) < MOST_TRIES else ""


def note_of_start(programs: Sequence[str], arguments: Sequence[str] | None) -> dict[str, str]:
    """Returns the variables by which we notice that a program was only a wrapper, which hands our arguments back.

    A client that starts a client gives it other arguments. None stands for any.
    """
    given = "*" if arguments is None else " ".join(_checksums(arguments))
    return {TRIED_VARIABLE: os.pathsep.join(programs), GIVEN_VARIABLE: given}


def _tried_already(arguments: Sequence[str]) -> list[str]:
    given = set(os.environ.get(GIVEN_VARIABLE, "").split())
    is_back = given == {"*"} or (given and given <= _checksums(arguments))
    return os.environ.get(TRIED_VARIABLE, "").split(os.pathsep) if is_back else []


def _checksums(arguments: Sequence[str]) -> set[str]:
    return {str(crc32(os.fsencode(each))) for each in arguments or [""]}


def leave_outer_launch() -> None:
    """Takes away what the launch of another client has set, since its proxy may end before this one does."""
    proxy, upstream, _ = (os.environ.pop(name, "") for name in (PROXY_VARIABLE, UPSTREAM_VARIABLE, SECRET_VARIABLE))
    if os.environ.get("ANTHROPIC_BASE_URL") == proxy:
        del os.environ["ANTHROPIC_BASE_URL"]
        os.environ.update({"ANTHROPIC_BASE_URL": upstream} if upstream else {})


def _is_carried(client: str, arguments: Sequence[str]) -> bool:
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    words = [*own[:1], *(each.partition("=")[0] for each in own if each.startswith("-"))]
    return set(words).isdisjoint(_NOT_CARRIED[client].split())


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):  # The arguments are the client, its program or a dash, and then the user's.
        start(sys.argv[1], sys.argv[3:], program=sys.argv[2].removeprefix("-"))
    sys.exit(130)
