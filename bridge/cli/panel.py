"""The `panel` command."""

import argparse
from pathlib import Path

from msgspec import Struct

from bridge.cli.terminal import show_json
from bridge.reports import CutReport, Reports, RestoreReport, SessionCuts, wording
from jev_transform.config.environment import load_settings
from jev_transform.errors import InputError, LedgerError
from jev_transform.privacy.masking import printable
from jev_transform.service.activity import SessionActivity
from jev_transform.service.switches import Switches

TITLE_WIDTH = 40
DOCTOR = "Run jev-compaction doctor."


class Choice(Struct, frozen=True, omit_defaults=True):
    """One row of a menu. Choosing it shows `text`, runs our command with the arguments `run`, or opens `more`."""

    title: str
    note: str = ""
    figure: str = ""
    text: str = ""
    run: tuple[str, ...] = ()
    more: tuple["Choice", ...] = ()
    only_shows: bool = False
    """Its command changes nothing, so the menus are still true afterwards."""


class Panel(Struct, frozen=True):
    """Installed panels read these fields, so none may ever be removed or changed."""

    lines: list[str]
    problem: str
    choices: list[Choice]


def configure_panel(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("session", help="the open session, which may be empty")
    parser.add_argument("--asked", type=float, default=0, metavar="MS", help="the last request came after this time")


def panel_command(arguments: argparse.Namespace) -> int:
    """Print what opencode's sidebar panel and /jev show, as JSON. The panel runs this."""
    show_json(_panel(arguments.session, arguments.asked / 1000))
    return 0


def _panel(name: str, asked: float) -> Panel:
    settings, _ = load_settings()
    if settings.compaction_disabled:
        return Panel([], "Disabled by JEV_COMPACTION_DISABLED.", [])
    switches = Switches(Path.cwd())
    try:
        with Reports(settings.secrets) as reports:
            report = reports.cuts(name)
    except InputError:
        report = SessionCuts(SessionActivity(name), [])
    except LedgerError as error:
        return Panel([], printable(f"{error} {DOCTOR}"), [])
    problem = _problem(report.session, asked)
    lines = [*_figures(report), *([] if problem else [_waiting_for(report, switches)])]
    return Panel([printable(line) for line in lines], problem, _choices(report, switches))


def _problem(session: SessionActivity, asked: float) -> str:
    """This program can be fine while the worker behind the shim is dead. The request that it missed shows that."""
    if not asked or (session.requests and session.seen >= asked):
        return ""
    if session.requests:
        return f"Pruning missed the last request, so no new cuts are made. {DOCTOR}"
    return f"Pruning has seen no request of this session, and may not be running. {DOCTOR}"


def _figures(report: SessionCuts) -> list[str]:
    session, count = report.session, len(wording.in_force(report.cuts))
    if not session.requests:
        return []
    fetched = f", {session.fetched_back:,} fetched back" if session.fetched_back else ""
    return [
        f"History: {session.tokens:,} tokens",
        f"Without cuts: {session.tokens + session.hidden:,} tokens",
        f"{wording.counted(count, 'cut')}{fetched} (see /jev)",
        *([wording.averted(session)] if session.summaries_averted else []),
        *([f"{wording.counted(session.refusals, 'write')} refused"] if session.refusals else []),
        ": ".join(wording.balance(session)),
        *filter(None, [wording.payback(session).capitalize()]),
    ]


def _waiting_for(report: SessionCuts, switches: Switches) -> str:
    session = report.session
    if restoring := sum(cut.state == "restoring" for cut in report.cuts):
        return f"Waiting to restore {wording.counted(restoring, 'result')}."
    if switches.hold():
        return "Switched off. /jev switches it on."
    if switches.refresh_is_due(session.id):
        return "Waiting for the next request, to cut as you asked."
    if not session.requests:
        return "Waiting for the first request."
    return wording.sentence(session.waiting) if session.waiting else "The last request got new cuts."


def _choices(report: SessionCuts, switches: Switches) -> list[Choice]:
    """The first row changes nothing, in case Enter is pressed twice. The newest cut comes first."""
    session = report.session
    figures = f"{session.hidden:,} tokens left out, {wording.balance_in_a_row(session)}" if session.requests else ""
    status = Choice("Status", figures, text="\n".join(map(printable, wording.summary(report))))
    if not (session.requests or report.cuts):
        return [status, _switch_choice(switches)]
    cuts = [_cut_choice(cut, session) for cut in reversed(report.cuts) if cut.is_result]
    choices = [status, _cut_now_choice(session), _switch_choice(switches), *cuts]
    if len(restorable := [cut for cut in wording.in_force(report.cuts) if cut.state == "cut"]) > 1:
        confirm = _restore_choice(f"Restore {len(restorable):,} results", RestoreReport(session, restorable), "")
        choices.append(Choice("Restore all", more=(confirm,)))
    return choices


def _cut_now_choice(session: SessionActivity) -> Choice:
    """The price comes before the cut, with what the last request found that a cut would free."""
    price = wording.price_of_a_cut(session) if session.requests else ""
    more = [Choice("Cut at the next request", price, run=("refresh", "--", session.id))]
    more.append(Choice("Cut deeply, in place of a summary", price, run=("refresh", "--deep", "--", session.id)))
    if waiting := printable(session.waiting):
        more.insert(0, Choice("Why it waits", waiting, text=wording.sentence(waiting)))
    return Choice("Cut now", price, more=tuple(more))


def _switch_choice(switches: Switches) -> Choice:
    if not switches.hold():
        return Choice("Switch off", "no new cuts, in any project", run=("off",))
    if switches.is_off_everywhere():
        return Choice("Switch on", run=("on",))
    return Choice("Switch on", "for this project", run=("on", "--project"))


def _cut_choice(cut: CutReport, session: SessionActivity) -> Choice:
    why = printable(cut.reason) if cut.state == "cut" else wording.what_happened(cut)
    show = ("show", cut.id, f"--session={session.id}")
    more = [Choice("View", "what the model sees, and why", run=show, only_shows=True)]
    if cut.state == "cut":
        more.append(_restore_choice("Restore", RestoreReport(session, [cut]), cut.id))
    title = wording.shortened(printable(cut.title), TITLE_WIDTH)
    return Choice(title, why, wording.counted(cut.freed, "token"), more=tuple(more))


def _restore_choice(title: str, restored: RestoreReport, marker_id: str) -> Choice:
    tokens, cost = sum(cut.freed for cut in restored.cuts), wording.cache_dollars(restored)
    note = f"adds {tokens:,} tokens" + (f", and up to {wording.dollars(cost)} in cache" if cost else "")
    return Choice(title, note, run=("restore", *filter(None, [marker_id]), f"--session={restored.session.id}"))
