"""Answers the slash commands that some hosts offer."""

from bridge.records.switches import Switches
from jev_transform.activity import Activity, SessionActivity
from jev_transform.config.settings import Settings
from jev_transform.errors import InputError

RECENT_WARNINGS = 5


def answer(
    name: str, session: str, judge: str, settings: Settings, switches: Switches, activity: Activity, argument: str = ""
) -> str:
    if name in ("on", "off"):
        switches.turn(on=name == "on", project=False)
        return switches.hold() or "Pruning is on."
    if name == "refresh":
        return refresh(switches, session)
    own = activity.session(session)
    status = summary(own) if own else "This session has made no request yet."
    if name != "diagnostics":
        return status
    warnings = [event.text for event in activity.events() if event.level == "warn"][-RECENT_WARNINGS:]
    return "\n".join([f"Judge: {judge}", f"Switch: {switches.hold() or 'on'}", repr(settings), status, *warnings])


def refresh(switches: Switches, session: str) -> str:
    switches.ask_refresh(session)
    hold = switches.hold()
    return f"The pass has to wait: pruning is {hold}." if hold else "A pass will run at the next request."


def summary(session: SessionActivity) -> str:
    rows = [f"{session.hidden:,} tokens are left out by {session.commits} commit(s); {session.tokens:,} are sent."]
    if session.context_limit:
        rows.append(f"Room gained: {session.hidden / session.context_limit:.0%} of {session.context_limit:,} tokens.")
    if session.dollars is not None:
        rows.append(f"Saving, net of cache rewrites: {dollars(session.dollars)}.")
    return "\n".join([*rows, f"Last request: {session.report}."])


def dollars(amount: float) -> str:
    return f"{'-' if amount < 0 else ''}${abs(amount):,.3f}"


def known_session(activity: Activity, name: str) -> SessionActivity:
    if session := activity.session(name):
        return session
    raise InputError(f"No session {name} has been seen. `jev-compaction status` lists them.")
