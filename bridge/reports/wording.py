"""Puts sessions and cuts into the user's words, once for the commands, the slash commands and the panel."""

import math
import time
from collections.abc import Sequence

from bridge.reports import CutReport, RestoreReport, SessionCuts, ShownCut
from jev_transform.provider.model import Model
from jev_transform.provider.rules import binds_thinking
from jev_transform.service.activity import SessionActivity
from jev_transform.sessions.cuts import Action

LONGEST_HEADING = 70
ONLY_AT_COMPACTION = (
    "In Claude Code the plugin acts only at a compaction: on /compact, or when the context is full. "
    "`jev-compaction install claude` makes plain `claude` prune at every request."
)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dollars(amount: float) -> str:
    places = 2 if abs(amount) >= 1 else 3
    return f"{'-' if round(amount, places) < 0 else ''}${abs(amount):,.{places}f}"


def sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:]}."


def clock(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def shortened(title: str, width: int) -> str:
    """Keeps more of the end, where a path has its file's name."""
    head = width // 3
    return title if len(title) <= width else f"{title[:head]}...{title[-(width - head - 3) :]}"


def heading(session: SessionActivity) -> str:
    where = ", ".join(filter(None, [session.project, session.host]))
    return (session.title[:LONGEST_HEADING] or "Untitled") + (f" ({where})" if where else "")


def balance(session: SessionActivity) -> tuple[str, str]:
    """Returns a label and a figure: the net saving in dollars or tokens, or what a local server had to read again."""
    if session.read_again is not None:
        return "Read again after cuts", counted(session.read_again, "token")
    if session.dollars is not None:
        return "Net saving", dollars(session.dollars) + (" at list prices" if session.list_prices else "")
    return "Net saving", "unknown" if session.saved_tokens is None else counted(session.saved_tokens, "token")


def balance_in_a_row(session: SessionActivity) -> str:
    return ", ".join(filter(None, [" ".join(balance(session)).lower(), payback(session)]))


def payback(session: SessionActivity) -> str:
    """Says when a saving that is still negative will have turned. Empty if it is not negative."""
    if (session.saved_tokens or 0) >= 0 or session.read_again is not None:
        return ""
    if session.gain > 0:
        return f"paid back in about {counted(math.ceil(-(session.saved_tokens or 0) / session.gain), 'more request')}"
    return "spent on keeping what a summary would have dropped" if session.summaries_averted else ""


def summaries(count: int) -> str:
    return f"{count:,} {'summary' if count == 1 else 'summaries'}"


def averted(session: SessionActivity) -> str:
    return f"{summaries(session.summaries_averted)} averted"


def what_happened(cut: CutReport) -> str:
    if cut.state != "cut":
        return {"restoring": "to be restored", "summarised": "behind a summary"}.get(cut.state, cut.state)
    if cut.fold:
        return f"in fold {cut.fold}"
    if cut.folded:
        return "folded"
    return "shortened" if cut.action in (Action.SHAPE, Action.TRUNCATE) else "removed"


def in_force(cuts: Sequence[CutReport]) -> list[CutReport]:
    """Returns the results that are cut now."""
    return [cut for cut in cuts if cut.is_result and not cut.fold and cut.state in ("cut", "restoring")]


def assumptions(session: SessionActivity) -> str:
    return f"Assumed about {session.model or 'the model'}: {'; '.join(session.assumed)}."


def fetched(results: int, requests: int) -> str:
    rate = f", which is {100 * results / requests:.1f} in 100 requests" if results and requests else ""
    return f"The model fetched {counted(results, 'cut result')} back{rate}."


def summary(report: SessionCuts) -> list[str]:
    session, cuts = report.session, counted(len(in_force(report.cuts)), "cut")
    if not session.requests:
        return [f"{cuts}. There are no figures until this session's next request."]
    behind = sum(cut.is_result and not cut.fold and cut.state == "summarised" for cut in report.cuts)
    size = session.used or session.tokens
    lines = [
        f"Context: {size:,} tokens now, {size + session.hidden:,} without cuts.",
        f"{cuts}, with {session.hidden:,} tokens left out.",
        *([f"{behind:,} more are behind a summary, where jev_recall still finds them."] if behind else []),
        *([f"{averted(session)}."] if session.summaries_averted else []),
        fetched(session.fetched_back, session.requests),
        *([f"The write guard refused {counted(session.refusals, 'call')}."] if session.refusals else []),
        *_about_the_balance(session),
    ]
    if session.assumed:
        lines.append(assumptions(session))
    return [*lines, f"Last request: {session.report}."]


def _about_the_balance(session: SessionActivity) -> list[str]:
    figure = ": ".join(balance(session))
    if session.read_again is not None:
        return [f"{figure}. The model is local, so cuts cost time and save no money."]
    lines = [f"{figure}, after the cost of refilling the cache and of fetching results back."]
    lines += [f"That cost is {payback(session)}."] if payback(session) else []
    if session.host == "claude-code":
        lines.append(f"That is against the summaries that these cuts replaced. {ONLY_AT_COMPACTION}")
    elif session.summaries_averted:
        lines.append("It counts what those summaries would have cost, and the smaller requests that follow one.")
    if session.dollars is None:
        lines.append("There are no prices for this model, so the saving is counted in uncached input tokens.")
    return lines


def about_cut(shown: ShownCut) -> list[str]:
    """Returns the lines that go above its text."""
    cut = shown.cut
    lines = [f"{cut.id}  {cut.title}", f"Cut to free {counted(cut.freed, 'token')}. Why: {cut.reason}."]
    if cut.state == "restored":
        return [*lines, "It has been restored, so the model sees the original."]
    if cut.state == "summarised":
        recall = f'The model can call jev_recall with "{cut.id}", and `show --original {cut.id}` prints it.'
        return [*lines, f"It is behind a summary, so the model sees nothing of it. {recall}"]
    if cut.state == "restoring":
        lines.append("You have asked for the original, which has not been sent yet.")
    if shown.text:
        return [*lines, "The model now sees:"]
    return [
        *lines,
        f"The model sees nothing of it: {'the call and its result are' if cut.is_result else 'it is'} left out.",
    ]


def tokens_to_cache(restored: RestoreReport) -> int | None:
    """Returns the most that a restore makes the provider cache again. None if the size of the history is unknown."""
    session, cuts, _ = restored
    if not cuts:
        return 0
    return session.tokens + sum(cut.freed for cut in cuts) if session.requests else None


def cache_dollars(restored: RestoreReport) -> float | None:
    tokens, price = tokens_to_cache(restored), restored.session.refill_price
    return tokens * price / 1e6 if tokens is not None and price else None


def about_restore(restored: RestoreReport) -> list[str]:
    session, cuts, expired = restored
    if not cuts:
        return ["There is nothing to restore: it has been restored or asked for already, or nothing was cut."]
    what, them = (cuts[0].title, "it") if len(cuts) == 1 else (f"{len(cuts):,} results", "them")
    tokens, cost = tokens_to_cache(restored), cache_dollars(restored)
    size = "the whole history" if tokens is None else f"{tokens:,} tokens"
    return [
        f"Restoring {what}. The model sees {them} whole {_when(session)}, and we do not cut {them} again.",
        f"That adds {counted(sum(cut.freed for cut in cuts), 'token')} to each request.",
        f"The provider has to cache up to {size} again, once{f' (about {dollars(cost)})' if cost else ''}.",
        *([f"{counted(expired, 'result')} cannot be restored, because the original has expired."] if expired else []),
    ]


def about_refresh(hold: str, *, deep: bool = False) -> str:
    if hold:
        return f"The cut has to wait: pruning is {hold}."
    return f"{'The old steps will be folded' if deep else 'What is no longer needed will be cut'} at the next request."


def price_of_a_cut(session: SessionActivity) -> str:
    """Returns the most that a cut at the next request can cost, which is when it changes the oldest message."""
    again = f"cache {counted(session.tokens, 'token')} again"
    cost = session.tokens * session.refill_price / 1e6
    return f"costs up to {dollars(cost)}, to {again}" if cost else f"may have to {again}"


def _when(session: SessionActivity) -> str:
    if session.host == "claude-code":
        return "after the next compaction (run /compact to start one)"
    if binds_thinking(Model(id=session.model)):
        return "from the next request that may change the history, as a cut would (its reasoning is bound to it)"
    return "from the next request"
