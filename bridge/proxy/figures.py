"""What a launch tells the user of its cuts: in the client while it runs, and at its end."""

from contextlib import suppress

from bridge.proxy.pruning import Pruning
from bridge.reports import Reports, wording
from jev_transform.errors import CompactionError
from jev_transform.service.activity import SessionActivity


class Figures:
    def __init__(self, pruning: Pruning) -> None:
        self._latest, self._front_end = pruning.latest, pruning.gateway.front_end
        self._at_start = self._sessions()
        self._told = {name: each.commits for name, each in self._at_start.items()}

    def status_line(self, name: str, tokens: int) -> str:
        """`tokens` is the size of the context, or 0 if it is unknown."""
        parts = [f"{_thousands(tokens)} in context"] if tokens else []
        with suppress(CompactionError), Reports(self._front_end.settings.secrets) as reports:
            if batches := reports.batches(name):
                session, last = reports.session(name), batches[-1]
                parts.append(f"last cut {_thousands(last.before)} → {_thousands(last.after)}")
                parts.append(wording.balance_in_a_row(session).replace(" at list prices", ""))
            else:
                parts.append("no cut yet")
        if self._front_end.hold or self._front_end.switches.hold(name):
            parts.append("new cuts are off")
        return f"jev: {' · '.join(parts) or 'ready'}"

    def news(self, name: str) -> str:
        """Returns the status line if the session has had a cut since the last call, and else nothing."""
        session = self._sessions().get(name, SessionActivity(name))
        before, self._told[name] = self._told.get(name, 0), session.commits
        return self.status_line(name, session.used) if session.commits > before else ""

    def totals(self) -> str:
        """Sums up this launch, with all of its conversations. Empty if it left nothing out."""
        now = [each for name, each in self._sessions().items() if name in self._latest]
        before = [self._at_start[each.id] for each in now if each.id in self._at_start]
        cuts, unsent, averted, saving = (
            sum(getattr(each, figure) or 0 for each in now) - sum(getattr(each, figure) or 0 for each in before)
            for figure in ("commits", "unsent", "summaries_averted", "dollars")
        )
        parts = [
            wording.counted(cuts, "new cut"),
            f"{unsent:,} tokens not sent",
            f"summaries averted: {max(0, averted)}",
        ]
        parts += [f"net saving {wording.dollars(saving)} at list prices"] if saving else []
        return f"This run: {', '.join(parts)}." if cuts or unsent else ""

    def too_large(self) -> str:
        """Returns the conversation that was used last, if it is too large for the client without its cuts."""
        agents = {name for name, each in self._sessions().items() if each.parent}
        for name, last in reversed(self._latest.items()):
            if name not in agents:
                return name if last.hidden and last.used + last.hidden > last.model.context_limit else ""
        return ""

    def _sessions(self) -> dict[str, SessionActivity]:
        with suppress(CompactionError):
            return {each.id: each for each in self._front_end.service.activity.sessions()}
        return {}


def _thousands(tokens: int) -> str:
    return f"{tokens / 1000:,.0f}k"
