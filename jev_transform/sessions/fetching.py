"""The cut results that the model fetched back, by recall or by reading again."""

from jev_transform.conversation.history import Entry
from jev_transform.sessions.cuts import Action
from jev_transform.sessions.session import Session


def fetched_back(session: Session) -> list[tuple[Entry, Entry]]:
    """Each cut result with a call that fetched it. A call that was made before the cut does not count."""
    if not session.signals.refetches or not (stand_ins := session.stand_ins()):
        return []
    cut_at = {
        entry: entry.message + (cut.distance if cut else 0)
        for entry, cut in stand_ins
        if not cut or cut.action is not Action.DROP_REASONING
    }
    return [(older, newer) for older, newer in session.signals.refetches if newer.message >= cut_at.get(older, 1 << 60)]
