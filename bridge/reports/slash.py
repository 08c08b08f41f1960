"""Answers the slash commands that Pi, DeepSeek Harness, Claude Code and Codex relay."""

from bridge.reports import Reports, SessionCuts, session_switch, wording
from jev_transform.errors import CompactionError, InputError
from jev_transform.privacy.masking import printable, shareable
from jev_transform.service import event_log
from jev_transform.service.front_end import FrontEnd
from jev_transform.service.switches import Switches

RECENT_EVENTS = 10
RECENT_CUTS = 50
TITLE_WIDTH = 80
NOT_APPLIED = (
    "This session last ran behind our proxy, and now runs without it, so none of those cuts apply and its whole "
    f"history is sent. {wording.ONLY_AT_COMPACTION}"
)
HELP = "The commands are status, cuts, show ID, restore ID, restore all, cut, refresh, on, off and diagnostics."


def answer(name: str, session: str, front_end: FrontEnd, argument: str = "") -> str:
    """Carries out a command, and returns what to show. A mistake of the user's is answered with one line too."""
    settings, switches, activity = front_end.settings, front_end.switches, front_end.service.activity
    try:
        if name in ("on", "off"):
            lines = _switch(session, front_end, argument.strip().lower(), on=name == "on")
        elif name == "cut" and front_end.host == "claude-code":
            lines = [f"Run /compact, which makes a deep cut in place of the summary. {wording.ONLY_AT_COMPACTION}"]
        elif name in ("refresh", "cut"):
            lines = [_refresh(switches, session, deep=name == "cut")]
        elif name == "diagnostics-clear":
            event_log.clear(settings)
            lines = [f"Cleared {wording.counted(activity.clear_events(), 'event')}."]
        elif name == "diagnostics":
            lines = _diagnostics(session, front_end, argument.strip())
        else:
            with Reports(settings.secrets) as reports:
                if name in ("status", "cuts") and _has_left_the_proxy(session, reports, front_end.host):
                    return NOT_APPLIED
                if name == "status":
                    return _joined(_status(session, reports, front_end.host))
                return _about_cuts(name, argument.strip(), session, reports)
    except CompactionError as error:
        lines = [shareable(str(error), settings.secrets)]
    return _joined(lines)


def switch_state(switches: Switches, session: str = "") -> str:
    return f"Pruning is {switches.hold(session) or 'on'}."


def _switch(session: str, front_end: FrontEnd, scope: str, *, on: bool) -> list[str]:
    switches, ledger = front_end.switches, front_end.service.ledger
    if not scope:
        switches.turn(on=on, project=False)
        return [switch_state(switches, session)]
    if scope != "session":
        raise InputError("Add the word session for this session alone, or nothing for all of them.")
    if on:
        session_switch.switch_on(session, switches, ledger)
        return [switch_state(switches, session), _refresh(switches, session)]
    session_switch.switch_off(session, switches, ledger)
    return [switch_state(switches, session), "Its cuts are taken back, as by /jev-restore all."]


def _refresh(switches: Switches, session: str, *, deep: bool = False) -> str:
    switches.ask_refresh(session, deep=deep)
    return wording.about_refresh(switches.hold(session), deep=deep)


def _about_cuts(name: str, argument: str, session: str, reports: Reports) -> str:
    if name in ("show", "restore") and not argument:
        return f"Which one? Give the id of a cut{', or all' if name == 'restore' else ''}. /jev-cuts lists the ids."
    if name == "show":
        shown = reports.show(argument, session)
        return f"{_joined(wording.about_cut(shown))}\n{printable(shown.text, lines=True)}".rstrip()
    if name == "restore":
        restored = reports.restore(None if argument.lower() == "all" else argument, session)
        return _joined(wording.about_restore(restored))
    return _joined(_listed(_own(session, reports))) if name == "cuts" else HELP


def _has_left_the_proxy(session: str, reports: Reports, host: str) -> bool:
    return host == "claude-code" and (own := _own(session, reports)) is not None and own.session.host == "run claude"


def _own(session: str, reports: Reports) -> SessionCuts | None:
    try:
        return reports.cuts(session)
    except InputError:
        return None


def _status(session: str, reports: Reports, host: str) -> list[str]:
    if own := _own(session, reports):
        return wording.summary(own)
    if host == "claude-code":
        return [f"Nothing has been cut, since this session has had no compaction. {wording.ONLY_AT_COMPACTION}"]
    return ["This session has made no request yet."]


def _listed(own: SessionCuts | None) -> list[str]:
    if not own or not (cuts := [cut for cut in own.cuts if cut.is_result]):
        return ["Nothing has been cut in this session."]
    older = max(0, len(cuts) - RECENT_CUTS)
    lines = [f"`jev-compaction status {own.session.id}` also lists the {older:,} before these."] if older else []
    for cut in cuts[older:]:
        title = wording.shortened(cut.title, TITLE_WIDTH)
        lines.append(f"{cut.id}  {title}  ({wording.what_happened(cut)}, {cut.freed:,} tokens: {cut.reason})")
    return [*lines, "/jev-show ID shows what the model sees, and /jev-restore ID (or all) brings the original back."]


def _diagnostics(session: str, front_end: FrontEnd, count: str) -> list[str]:
    settings, activity = front_end.settings, front_end.service.activity
    if count and not (count.isdecimal() and len(count) < 10 and int(count) > 0):
        raise InputError("Give the number of events to show, such as 20.")
    try:
        file = str(event_log.log_path(settings) or "none")
    except CompactionError as error:
        file = str(error)
    with Reports(settings.secrets) as reports:
        status = _status(session, reports, front_end.host)
    events = activity.events()[-int(count or RECENT_EVENTS) :]
    return [
        f"Judge: {front_end.judge_name}",
        switch_state(front_end.switches, session),
        shareable(repr(settings), settings.secrets),
        *status,
        f"Log file: {file}",
        *(f"{wording.clock(each.at)} {each.level} {shareable(each.text, settings.secrets)}" for each in events),
    ]


def _joined(lines: list[str]) -> str:
    return "\n".join(map(printable, lines))
