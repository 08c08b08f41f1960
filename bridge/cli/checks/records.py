"""What we have recorded: whether the agents still call us, and what they said about their models."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from bridge.cli.checks import Finding
from bridge.hosts import NAMES
from bridge.reports.wording import assumptions
from jev_transform.config.environment import state_folder
from jev_transform.config.settings import Settings
from jev_transform.errors import LedgerError
from jev_transform.service.activity import Activity, HostActivity, SessionActivity
from jev_transform.service.switches import Switches
from jev_transform.store.ledger import DAY_S, Ledger, ledger_path

RECENT_SESSIONS = 10
IN_USE = "in use"
"""The subject of a finding about the proxy or a program, which need no plugin."""
FOR_ASSUMED = {
    "a cached token costs": "Give the model the price of a cached token in the host's settings.",
    "the cache lasts": "JEV_CACHE_TTL_S sets the life of its cache.",
}
"""The fix for each fact that had to be assumed, by some of its words."""
SMALL_WINDOW = 70_000
MOST_RESERVED = 1 / 3
FOR_RESERVE = {
    "opencode": "Set the model's limit.output to {} in opencode.json.",
    "opencode2": 'Set "compaction": {{"buffer": {}}} in opencode.json.',
    "pi": 'Set "compaction": {{"reserveTokens": {}}} in Pi\'s settings.json.',
    "dsh": "Set headroomTokens to {} in the config of the host's compaction engine.",
}
"""How each host is told to keep less of the window free."""
SILENT_HOOK = "Send a prompt, and run doctor again. If this stays, your agent does not call us: upgrade jev-compaction."


def check_records(settings: Settings) -> Iterator[Finding]:
    if settings.compaction_disabled:
        yield Finding("note", "pruning", "is disabled", "Unset JEV_COMPACTION_DISABLED.")
    if hold := Switches(Path.cwd()).hold():
        yield Finding("note", "pruning", f"is {hold}")
    try:
        with closing(Ledger(ledger_path())) as ledger, closing(Activity()) as activity:
            ledger.version()
            hosts, sessions = activity.hosts(), activity.sessions()
    except LedgerError as error:
        yield Finding(
            "problem", "state folder", str(error), "Make the file writable, or move it away if it is damaged."
        )
        return
    yield Finding("ok", "state folder", str(state_folder()))
    if not (hosts or sessions):
        yield Finding("note", "requests", "none has reached us yet", f"Restart your agent. {SILENT_HOOK}")
    yield from (_check_hook(host, sessions) for host in hosts)
    others = {each.host: each.seen for each in reversed(sessions) if each.host not in NAMES}
    yield from (
        Finding("ok", IN_USE, f"the last request through {name} came {_ago(at)}") for name, at in others.items()
    )
    newest_by_model = {each.model: each for each in reversed(sessions[:RECENT_SESSIONS])}
    for session in newest_by_model.values():
        yield from _check_model(session, settings)


def _check_model(session: SessionActivity, settings: Settings) -> Iterator[Finding]:
    model = session.model or "a model"
    if not session.context_limit and not settings.context_limit:
        text = f"{model} has no known context limit, so no cut is made for room"
        yield Finding("note", "model", text, "Set JEV_CONTEXT_LIMIT, or give the model a limit in the host's settings.")
    window, reserve = session.whole_window, session.whole_window - session.context_limit
    is_wasteful = session.context_limit and window <= SMALL_WINDOW and reserve > MOST_RESERVED * window
    if is_wasteful and session.host in FOR_RESERVE and not settings.context_limit:
        text = f"{session.host} keeps {reserve:,} of the {window:,} tokens of {model} in reserve, so cuts come often"
        yield Finding("note", "model", text, FOR_RESERVE[session.host].format(window // 8))
    if session.list_prices:
        yield Finding("ok", "model", f"the host gives no prices for {model}, so its saving is at list prices")
    fixes = [fix for words, fix in FOR_ASSUMED.items() if any(words in fact for fact in session.assumed)]
    if session.assumed:
        yield Finding("note", "model", assumptions(session), " ".join(fixes))


def _check_hook(host: HostActivity, sessions: list[SessionActivity]) -> Finding:
    fired = next((each.seen for each in sessions if each.host == host.name), None)
    subject, loaded = (
        f"{host.name} requests",
        f"version {host.version or 'unknown'} loaded the plugin {_ago(host.loaded)}",
    )
    if fired is None:
        return Finding("note", subject, f"none has reached us, though {loaded}", SILENT_HOOK)
    if fired < host.loaded:
        return Finding("note", subject, f"the last came {_ago(fired)}, and none since {loaded}", SILENT_HOOK)
    return Finding("ok", subject, f"the last came {_ago(fired)}; {loaded}")


def _ago(moment: float) -> str:
    seconds = max(0, int(time.time() - moment))
    for unit, size in (("days", DAY_S), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size} {unit} ago"
    return f"{seconds} s ago"
