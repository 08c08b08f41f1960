"""How full the context is, and how near the request is to the provider's other limits."""

from itertools import pairwise
from typing import NamedTuple

from jev_transform.conversation.transcript import CHARS_PER_TOKEN
from jev_transform.request import Request
from jev_transform.sessions.session import Session
from jev_transform.tuning import Tuning


class Load(NamedTuple):
    """What a request weighs, apart from its tokens."""

    images: int
    bytes: int

    def share(self, tuning: Tuning) -> float:
        """How much it takes of the nearer of the two limits."""
        return max(self.images / tuning.most_images, self.bytes / tuning.most_request_bytes)


class Room(NamedTuple):
    used: int
    limit: int
    """The size at which the host would summarise, or 0 if that is unknown."""
    aim: int
    """The size that a cut for room stays under: the limit, or less if the user wants cuts to start sooner."""
    short: bool
    critical: bool
    """Unless something is cut now, the host summarises after the next reply, or the request is refused."""
    load: Load
    heavy: bool
    """The request is near the most images or bytes that providers take."""

    @property
    def is_needed(self) -> bool:
        return self.short or self.heavy


def room_state(session: Session, request: Request, tuning: Tuning) -> Room:
    used, limit = tokens_used(session, request), tuning.settings.context_limit or request.model.context_limit
    if session.abilities.measures_first:
        limit -= _room_for_next_step(session, limit, tuning)
    aim, start = limit, start_of_cutting(request, tuning)
    if start and session.tokens >= tuning.settings.compaction_threshold:
        aim = min(int(start / tuning.high_water), limit or start * 2)
    load = _load(session)
    short, critical = 0 < tuning.high_water * aim <= used, 0 < tuning.last_resort_water * limit <= used
    return Room(used, limit, aim, short, critical, load, heavy=load.share(tuning) >= tuning.high_water)


def _room_for_next_step(session: Session, limit: int, tuning: Tuning) -> int:
    """The next step is taken to be as large as the largest of the last few."""
    edges = [*session.history.starts[-tuning.steps_to_go_by :], session.history.tokens]
    return min(int(tuning.largest_step_share * limit), max((end - start for start, end in pairwise(edges)), default=0))


def start_of_cutting(request: Request, tuning: Tuning) -> int:
    """The size that `JEV_TRIGGER_RATIO` stands for, or 0."""
    window = request.model.window or tuning.settings.context_limit or request.model.context_limit
    return int((tuning.settings.trigger_ratio or 0) * window)


def tokens_used(session: Session, request: Request) -> int:
    """The host's count; or else the last size that the provider reported, plus our estimate of what came since."""
    if request.used:
        return request.used
    index = session.history.last_report
    usage = None if index is None else session.history.messages[index].usage
    if index is None or usage is None:
        return request.outside_tokens + session.tokens
    if index < (cut_at := session.pacing.cut_at):
        since = session.tokens_from(cut_at) if cut_at < len(session.history.messages) else 0
        return session.pacing.used_after_cut + since
    return usage.prompt + session.tokens_from(index)


def _load(session: Session) -> Load:
    history = session.history
    sent = [entry.call for entry in history.with_attachments if entry.key not in session.cuts]
    images = history.prompt_images + sum(call.images for call in sent)
    size = history.prompt_bytes + sum(media.size for call in sent for media in call.media)
    return Load(images, size + CHARS_PER_TOKEN * session.tokens)
