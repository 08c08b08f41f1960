"""The thresholds that weigh risk against room and cost. Fitting and tests pass another `Tuning`, and patch nothing."""

from msgspec import Struct, field
from msgspec.structs import replace

from jev_transform.config.settings import Settings, Strength
from jev_transform.evidence.estimate import Weights, shipped_weights

NEVER_REACHED = 10**12


class Tuning(Struct, frozen=True, kw_only=True):
    """Sizes are in the provider's tokens."""

    settings: Settings = field(default_factory=Settings)
    """The thresholds and choices that are the user's to set."""
    weights: Weights = field(default_factory=shipped_weights)
    """Those of the local judge."""

    # When to cut.

    cut_at: float = 0.9
    """Room is short from this share of the limit on."""
    free_from: int = 100_000
    pays_from: int = 200_000
    """A deep cut is made for money from the first size on if the cache is cold, and from the second if it pays."""
    min_freed_share: float = 0.3
    """Every cut rewrites the cache, so a deep cut has to free this share of the context."""
    requests_ahead: int = 4
    """A session that has come this far is expected to make at least this many more requests."""
    largest_rewrite_share: float = 0.08
    """The session could end with the next reply, so rewriting the cache may cost only this share of its bill."""
    messages_between_cuts: int = 12
    """After a cut or a question to the judge, a cut that is not free waits for this many messages."""

    # What a deep cut keeps. Under a ceiling below `full_size_from`, the three sizes shrink in proportion.

    newest_tokens: int = 10_000
    working_set_tokens: int = 6000
    record_tokens: int = 4000
    full_size_from: int = 100_000
    half_life: int = 40
    """The need for an edit or a report halves with so many messages."""
    fetch_messages: int = 60
    """What was fetched back stays for so many messages after its last use, for each time that it was fetched."""

    # Which results are stale.

    edit_risk: float = 0.03
    """The chance that an edit must quote a cut result, which we accept if the cut frees a thousand tokens.

    tests/fitting/fit.py chooses this and `outline_chars`, together with the weights.
    """
    edit_risk_power: float = 0.6
    """For any other size, that chance is multiplied by the thousands of tokens raised to this power."""
    small_file_tokens: int = 650
    """Of a whole file, the first tokens that a cut frees hardly count."""
    editing_messages: int = 6
    """A file that was edited this recently is still being edited, so an edit is taken to be certain."""
    current_work_messages: int = 20
    """A read this recent belongs to the current work if no edit has followed it yet."""
    lost_value_share: float = 0.15
    """If a value in some data is used, this is the chance that its stand-in does not have it."""
    open_task_risk: float = 0.03
    """Added to that risk for data from the current turn, which may be added up or compared without being quoted."""
    between_turns_pressure: float = 2
    """We accept this much more risk between turns or after a pause, when the next chance to cut is far off."""
    mid_turn_pressure: float = 0.2
    """We accept far less in mid-turn, when the task is still open and a better moment will come."""

    # What a truncated result keeps.

    outline_chars: int = 11_300
    """The outline's length if a name in the result were certain to be used."""
    outline_power: float = 1.3
    """The outline shrinks with the chance of such a use, raised to this power."""
    outline_pressure_power: float = 0.7
    """It shrinks with the pressure too, but more slowly, since an outline keeps much for its few tokens."""
    ids_chars: int = 4000
    """Under any pressure, data keeps this many characters for its unused ids, times the chance of a use."""
    named_chars: int = 0
    """How much a result keeps, beyond its outline, of the lines that the newest prompt names."""

    # The hosted judge.

    rank_weight: float = 0.5
    """How far a result's rank among the judge's scores shifts the local estimate."""
    opinion_messages: int = 20
    """The judge's answer stands for this many messages, or until the user's next prompt."""

    @property
    def fewest_pinned(self) -> int:
        """The newest messages that even a deep cut leaves alone."""
        return 2 if self.settings.preserve_recent is None else self.settings.pinned


STRENGTHS: dict[Strength, Tuning] = {
    "gentle": Tuning(free_from=NEVER_REACHED, pays_from=NEVER_REACHED, edit_risk=0.015, outline_chars=20_000),
    "normal": Tuning(),
    "strong": Tuning(free_from=60_000, pays_from=120_000, edit_risk=0.07, outline_chars=5000, mid_turn_pressure=0.5),
}
"""What `JEV_STRENGTH` chooses from."""


def for_local_models(tuning: Tuning) -> Tuning:
    """Returns a tuning whose cuts are only for room, since the user waits for each to be read.

    A small model may never call recall, so a cut keeps the lines that it is being asked about.
    """
    settings = replace(tuning.settings, mode="room") if tuning.settings.mode == "careful" else tuning.settings
    return replace(tuning, settings=settings, named_chars=400)
