"""How full the context is, and how near the request is to the provider's other limits."""

from typing import NamedTuple

from jev_transform.request import Request
from jev_transform.sessions.session import Session
from jev_transform.transcript.messages import CHARS_PER_TOKEN, SYSTEM_TOKENS
from jev_transform.tuning import Tuning

STEPS_TO_GO_BY = 6
LARGEST_STEP_SHARE = 0.25
"""For a host that measures first, we leave room for the largest of the last steps, up to this share."""
MOST_IMAGES = 50
MOST_REQUEST_BYTES = 32_000_000
"""Some providers refuse a request with more than these two. The water marks apply to them as well."""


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
    """The size at which the host would summarise, or 0 if that is unknown."""
    aim: int
    """The size that a cut for room stays under: the limit, or less if the user wants cuts to start sooner."""
    short: bool
    critical: bool
    """Unless something is cut now, the host summarises after the next reply, or the request is refused."""
    load: Load
    heavy: bool
    """The request is near the most images or bytes that providers take."""
    near_budget: bool
    """No summary follows if the budget is passed, so its cut waits for the brim. The session may end before then."""

    @property
    def is_needed(self) -> bool:
        return self.short or self.heavy or self.near_budget


def room_state(session: Session, request: Request, tuning: Tuning) -> Room:
    limit = limit_of(request, tuning)
    used = tokens_used(session, request, limit)
    if session.abilities.measures_first:
        limit -= _room_for_next_step(session, limit)
    aim, start = limit, start_of_cutting(request, tuning)
    if start and session.tokens >= tuning.settings.compaction_threshold:
        aim = min(int(start / tuning.high_water), limit or start * 2)
    load = _load(session, request)
    short, critical = 0 < tuning.high_water * aim <= used, 0 < tuning.last_resort_water * limit <= used
    near_budget = 0 < tuning.brim * tuning.settings.budget <= used
    return Room(used, limit, aim, short, critical, load, load.share() >= tuning.high_water, near_budget)


def _room_for_next_step(session: Session, limit: int) -> int:
    """The next step is taken to be as large as the largest of the last few."""
    return min(
        int(LARGEST_STEP_SHARE * limit), session.counted(max(session.history.sizes[-STEPS_TO_GO_BY:], default=0))
    )


def start_of_cutting(request: Request, tuning: Tuning) -> int:
    """Returns the size that `JEV_TRIGGER_RATIO` stands for, or 0."""
    window = request.model.window or limit_of(request, tuning)
    return int((tuning.settings.trigger_ratio or 0) * window)


def tokens_used(session: Session, request: Request, limit: int) -> int:
    """Returns the size of the request: the host's count, or else the history with what lies outside it."""
    unseen = 0 if request.sees_tools else min(SYSTEM_TOKENS, limit // 4) if limit else SYSTEM_TOKENS
    guess = session.counted(request.outside_tokens) + unseen
    known = None if session.scale.outside is None else session.scale.outside + session.counted(request.outside_growth)
    return request.used or session.tokens + (guess if known is None else known)


def limit_of(request: Request, tuning: Tuning) -> int:
    """Returns the size at which the host would summarise or the provider refuse, or 0 if that is unknown."""
    limit = tuning.settings.context_limit or request.model.context_limit
    return min(limit, request.model.context_limit) if request.was_too_large else limit


def _load(session: Session, request: Request) -> Load:
    history = session.history
    sent = [entry.call for entry in history.with_attachments if entry.key not in session.cuts]
    images = history.prompt_images + sum(call.images for call in sent)
    size = history.prompt_bytes + sum(media.size for call in sent for media in call.media)
    images += sum(media.is_image for media in request.outside_media)
    size += sum(media.size for media in request.outside_media)
    size += int(CHARS_PER_TOKEN * session.tokens / session.meter.rate)
    return Load(images, size, session.scale.refused_bytes or MOST_REQUEST_BYTES)
