"""What the user is told about a request: its cuts, and the limits that it has met."""

from jev_transform.outcome import Outcome
from jev_transform.policy import reasons
from jev_transform.request import Request, Trigger
from jev_transform.service.event_log import score_lines
from jev_transform.service.front_end import FrontEnd
from jev_transform.sessions.session import Session

SMALL_WINDOW = 4000
"""A history below this size fits any model, so its limit does not matter yet."""


def warn_of_limits(front_end: FrontEnd, session: Session, request: Request, outcome: Outcome, used_before: int) -> None:
    model, settings = outcome.model, front_end.settings
    if 0 < settings.budget < outcome.used and request.trigger is Trigger.REQUEST and not request.hold:
        text = f"JEV_BUDGET ({settings.budget:,} tokens) is too tight, since more than that has to stay."
        if used_before <= settings.budget:
            front_end.log("warn", f"{text} The context is cut whenever a good part of it can go.", session.name)
    if session.is_truncated:
        fix = "Raise the server's window (in Ollama, OLLAMA_CONTEXT_LENGTH), or set JEV_CONTEXT_LIMIT below it."
        front_end.log(
            "warn",
            f"The server of {model.id} counts far less than it is sent, so it seems to be truncating. {fix}",
            session.name,
        )
    is_known = model.context_limit or settings.context_limit or model.is_being_looked_up
    matters = request.trigger is Trigger.REQUEST and settings.mode != "eager" and outcome.tokens > SMALL_WINDOW
    if matters and not is_known:
        text = f"The context limit of {model.id or 'this model'} is not known, so no cut is made for room."
        front_end.log("warn", f"{text} Set JEV_CONTEXT_LIMIT.", session.name)


def explain(front_end: FrontEnd, session: Session, request: Request, outcome: Outcome) -> None:
    name, log = session.name, front_end.log
    if front_end.settings.compaction_debug:
        for each in outcome.verdicts:
            place = f"message {each.message}, call {each.call} ({each.tool}, {each.tokens:,} tokens)"
            log("debug", f"{name}: {place}: {each.verdict}: {each.reason}")
    for line in score_lines(session, outcome) if front_end.settings.diagnostics_scores else ():
        log("debug", line, name)
    log("debug", f"{name}: {outcome.report}", name)
    if outcome.results_cut and not request.dry_run:
        results = "1 old result" if outcome.results_cut == 1 else f"{outcome.results_cut} old results"
        tokens = int(float(f"{outcome.freed:.2g}"))  # It is an estimate, and more digits would hide that.
        shows = f" {front_end.list_command} shows {'it' if outcome.results_cut == 1 else 'them'}."
        if folded := sum(each.reason == reasons.Folded() for each in outcome.verdicts):
            results = f"{results}, with {folded} calls folded"
        log("info", f"Cut {results} ({tokens:,} tokens).{shows if name else ''}", name)
    elif outcome.freed and outcome.is_cut and not request.dry_run:
        log("info", f"Left out old reasoning or reports ({outcome.freed:,} tokens).", name)
