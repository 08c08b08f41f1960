"""The `forget` command. It deletes whole sessions, since a fold or an index can hold any part of a session's text."""

import argparse
import getpass
import shutil
import sys
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from pathlib import Path

from bridge.cli.terminal import say
from bridge.reports import Reports
from bridge.reports.wording import counted, heading
from jev_transform.config.environment import load_settings, state_folder
from jev_transform.config.settings import Settings
from jev_transform.errors import InputError
from jev_transform.service import event_log
from jev_transform.service.activity import Activity
from jev_transform.service.redis_store import RedisStore
from jev_transform.service.switches import Switches
from jev_transform.store.ledger import Ledger, ledger_path
from jev_transform.store.words import folded

PATIENCE_MS = 30_000
MOST_LISTED = 20
ASK = "-"


def configure_forget(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("session", nargs="?", help="a session's id, or its start; its subagents go with it")
    what = "every session that has this text, in any case; leave TEXT out to keep it out of your shell's history"
    which.add_argument("--containing", nargs="?", const=ASK, metavar="TEXT", help=what)
    which.add_argument("--all", action="store_true", help="every session")
    parser.add_argument("--yes", action="store_true", help="do not ask first")


def forget_command(arguments: argparse.Namespace) -> int:
    """Delete what we have stored of a session, or of every session that has some text."""
    settings, text = load_settings()[0], _text_from(arguments.containing)
    wanted, redis = folded(text), RedisStore(settings.store) if settings.store else None

    def has_text(stored: str) -> bool:
        return arguments.all or bool(wanted and wanted in folded(stored))

    with (
        Reports((*settings.secrets, *filter(None, [text]))) as reports,
        closing(Ledger(ledger_path(), patience_ms=PATIENCE_MS)) as ledger,
        closing(Activity(patience_ms=PATIENCE_MS)) as activity,
    ):
        keys, names = redis.sessions_where(has_text, arguments.session) if redis else [], set()
        if arguments.session is None:
            names = ledger.sessions_where(has_text) | activity.sessions_where(has_text)
        else:
            with suppress(InputError) if keys else nullcontext():
                names = _with_descendants(reports.full_id(arguments.session), reports)
        if names or keys:
            _announce(names, len(keys), reports)
            if not (arguments.yes or _is_confirmed()):
                say("Nothing was deleted.")
                return 1
        for name in () if arguments.all else names:
            family = name.partition("~")[0]
            Switches(None).note_forgotten(f"{family}~" if name in ledger.trails(family, -1) else name)
        # Even with no session to delete, the files' unused space may hold the text of one that has expired.
        ledger.erase(names)
        activity.erase(names, has_text)
    _erase_log_lines(settings, lambda line: has_text(line) or any(f'"{name}"' in line for name in names))
    if redis and arguments.all:
        redis.clear()
    elif redis:
        redis.forget(keys, settings.retention_days)
    if names or keys:
        say(f"Forgot {counted(len(names) + len(keys), 'session')}. One that is running goes on.")
    else:
        say("Nothing that we have stored matches.")
    say("Your agent's own record of its sessions is not ours, and has not been changed.")
    return 0


def purge() -> None:
    """Deletes our files of stored data, which may be damaged, the switches, and our values in Redis."""
    settings = load_settings()[0]
    _erase_log_lines(settings, lambda _: True)
    for path in [*state_folder().glob("*.sqlite*"), *state_folder().glob("diagnostics.jsonl*")]:
        path.unlink()
    with suppress(FileNotFoundError):
        shutil.rmtree(state_folder() / "switches")
    if settings.store:
        RedisStore(settings.store).clear()


def _with_descendants(name: str, reports: Reports) -> set[str]:
    names, sessions = {name}, reports.sessions()
    while children := {each.id for each in sessions if each.parent in names} - names:
        names |= children
    return names


def _announce(names: set[str], in_redis: int, reports: Reports) -> None:
    listed = [f"  {each.id}  {heading(each)}" for each in reports.sessions() if each.id in names][:MOST_LISTED]
    say(f"This deletes the cuts, stored text and figures of {counted(len(names) + in_redis, 'session')}:", *listed)
    if len(names) > len(listed):
        say(f"  {len(names) - len(listed):,} not listed")
    if in_redis:
        say(f"  {in_redis:,} in the Redis server of JEV_STORE")


def _text_from(given: str | None) -> str:
    if given == ASK:
        given = getpass.getpass("The text to forget: ") if sys.stdin.isatty() else sys.stdin.readline()
    if given is not None and not folded(given).strip():
        raise InputError("--containing needs some text. To delete every session, use --all.")
    return (given or "").strip()


def _is_confirmed() -> bool:
    try:
        return input("Delete? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        raise InputError("Nobody answered, so nothing was deleted. Add --yes to delete without asking.") from None


def _erase_log_lines(settings: Settings, is_unwanted: Callable[[str], bool]) -> None:
    """Looks in the usual place too, since diagnostics may have been on only for a while."""
    logs = filter(None, {event_log.log_path(settings), state_folder() / "diagnostics.jsonl"})
    for path in filter(Path.is_file, [each for log in logs for each in (log, Path(f"{log}.1"))]):
        lines = path.read_text("utf-8", "replace").splitlines(keepends=True)
        path.write_text("".join(line for line in lines if not is_unwanted(line)), "utf-8")
