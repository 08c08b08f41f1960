"""How full the context is, and how near the request is to the provider's other limits."""

from typing import NamedTuple

from jev_transform.provider.model import Model
from jev_transform.request import Request
from jev_transform.sessions.session import Session
from jev_transform.transcript.messages import CHARS_PER_TOKEN, SYSTEM_TOKENS
from jev_transform.tuning import Tuning

STEPS_TO_GO_BY = 6
LARGEST_STEP_SHARE = 0.25
"""For a host that measures first, we leave room for the largest of the last steps, up to this share."""
MOST_IMAGES = 50
MOST_REQUEST_BYTES = 32_000_000
"""Some providers refuse a request with more than these two."""
NEARLY = 0.98
"""Our estimate of a request may be too low by the rest, so from this share on a size counts as reached."""
CRITICAL = 0.95


class Load(NamedTuple):
    """What a request weighs, apart from its tokens."""

    images: int
    bytes: int
    most_bytes: int = MOST_REQUEST_BYTES

    def share(self) -> float:
        """Returns how much it takes of the nearer of the two limits."""
        return max(self.images / MOST_IMAGES, self.bytes / self.most_bytes)


class Room(NamedTuple):
    used: int
    limit: int
    """The size at which the host would summarise or the provider refuse, or 0 if that is unknown."""
    start: int
    """The size that `JEV_TRIGGER_RATIO` stands for, or 0."""
    ceiling: int
    """The lowest of those two and the budget, or 0."""
    short: bool
    """The context has come near the ceiling."""
    critical: bool
    """Unless something is cut now, the host summarises after the next reply, or the request is refused."""
    was_refused: bool
    """A refusal has shown the model's window, which no setting can raise."""
    load: Load
    heavy: bool
    """The request is near the most images or bytes that providers take."""


def room_state(session: Session, request: Request, model: Model, tuning: Tuning) -> Room:
    settings, limit = tuning.settings, limit_of(session, model, tuning)
    used, load = tokens_used(session, request, limit), _load(session, request)
    start = int((settings.trigger_ratio or 0) * (model.window or limit))
    if session.abilities.measures_first:
        limit -= _room_for_next_step(session, limit)
    # Passing the limit brings a summary, which the next reply can do. At the other two nothing happens.
    ceilings = [(tuning.cut_at * limit, limit), (NEARLY * settings.budget, settings.budget)]
    ceilings += [(start, start)] if session.tokens >= settings.compaction_threshold else []
    near, ceiling = min((each for each in ceilings if each[1]), default=(0, 0))
    short, critical, heavy = 0 < near <= used, 0 < CRITICAL * limit <= used, load.share() >= tuning.cut_at
    return Room(used, limit, start, ceiling, short, critical, was_refused(session, model), load, heavy)


def _room_for_next_step(session: Session, limit: int) -> int:
    """The next step is taken to be as large as the largest of the last few."""
    return min(
        int(LARGEST_STEP_SHARE * limit), session.counted(max(session.history.sizes[-STEPS_TO_GO_BY:], default=0))
    )


def tokens_used(session: Session, request: Request, limit: int) -> int:
    """Returns the size of the request: the host's count, or else the history with what lies outside it."""
    unseen = 0 if request.sees_tools else min(SYSTEM_TOKENS, limit // 4) if limit else SYSTEM_TOKENS
    guess = session.counted(request.outside_tokens) + unseen
    known = None if session.scale.outside is None else session.scale.outside + session.counted(request.outside_growth)
    return request.used or session.tokens + (guess if known is None else known)


def limit_of(session: Session, model: Model, tuning: Tuning) -> int:
    limit = tuning.settings.context_limit or model.context_limit
    return min(limit, model.context_limit) if was_refused(session, model) else limit


def was_refused(session: Session, model: Model) -> bool:
    return bool(session.scale.window) and session.scale.window_of == model.id


def _load(session: Session, request: Request) -> Load:
    history = session.history
    sent = [entry.call for entry in history.with_attachments if entry.key not in session.cuts]
    images = history.prompt_images + sum(call.images for call in sent)
    size = history.prompt_bytes + sum(media.size for call in sent for media in call.media)
    images += sum(media.is_image for media in request.outside_media)
    size += sum(media.size for media in request.outside_media)
    size += int(CHARS_PER_TOKEN * session.tokens / session.meter.rate)
    return Load(images, size, session.scale.refused_bytes or MOST_REQUEST_BYTES)
