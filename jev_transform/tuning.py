"""The thresholds that weigh risk against room and cost. Fitting and tests pass another `Tuning`, and patch nothing."""

from msgspec import Struct, field
from msgspec.structs import replace

from jev_transform.config.settings import Settings, Strength
from jev_transform.evidence.estimate import Weights, shipped_weights


class Tuning(Struct, frozen=True, kw_only=True):
    settings: Settings = field(default_factory=Settings)
    """The thresholds and choices that are the user's to set."""

    # The local judge.

    weights: Weights = field(default_factory=shipped_weights)
    unknown_tool_shift: float = 1.0
    """Added to the log odds of an unknown tool that shows a file, about which the recorded sessions say little."""

    # Which results stay whole.

    edit_risk: float = 0.03
    """The chance that an edit must quote a cut result, which we accept if the cut frees a thousand tokens.

    tests/fitting/fit.py chooses this and `outline_chars`, together with the weights.
    """
    small_file_tokens: int = 650
    small_file_share: float = 0.02
    """Of a whole file, the first tokens that a cut frees count only by this share."""
    edit_risk_power: float = 0.6
    """For any other size, that chance is multiplied by the thousands of tokens raised to this power."""
    edited_file_factor: float = 2
    """It counts this much more once the model has edited the file by this read, since work returns to such files."""
    current_work_factor: float = 2
    """That chance counts this much more for a read of the current work, since its edits quote many more lines."""
    current_work_messages: int = 20
    """A read this recent belongs to the current work if no edit has followed it yet."""
    editing_messages: int = 6
    """A file that was edited this recently is still being edited, so an edit is taken to be certain."""
    lost_value_share: float = 0.15
    """If a value in some data is used, this is the chance that its stand-in does not have it."""
    open_task_risk: float = 0.03
    """Added to that risk for data from the current turn, which may be added up or compared without being quoted."""
    between_turns_pressure: float = 2
    """We accept this much more risk between turns or after a pause, when the next chance to cut is far off."""
    slow_payback_pressure: float = 4
    """After a pause we accept this much more where payback is slow, since few cuts pay at any other time."""
    mid_turn_pressure: float = 0.2
    """We accept far less in mid-turn, when the task is still open and a better moment will come."""
    least_gain_tokens: int = 40
    """A cut of one result must free more than this."""
    least_second_cut_share: float = 0.3
    """A result is cut a second time only if that is expected to free this share of what is left of it."""

    # What a truncated result keeps.

    outline_chars: int = 11_300
    """The outline's length if a name in the result were certain to be used."""
    outline_power: float = 1.3
    """The outline shrinks with the chance of such a use, raised to this power."""
    outline_pressure_power: float = 0.7
    """It shrinks with the pressure too, but more slowly, since an outline keeps much for its few tokens."""
    ids_chars: int = 4000
    """Under any pressure, data keeps this many characters for its unused ids, times the chance of a use."""
    largest_outline_share: float = 0.5
    """An outline is at most this share of its result."""
    named_chars: int = 0
    """How much a result keeps, beyond its outline, of the lines that the newest prompt names."""
    bare_outline_chars: int = 200
    """A result whose outline would be shorter than this may be removed instead."""

    # When a cut pays.

    requests_ahead: int = 4
    """A session that has come this far is expected to make at least this many more requests."""
    largest_rewrite_share: float = 0.1
    """The session could end with the next reply, so rewriting the cache may cost only this share of its bill."""
    slow_payback: float = 15
    largest_slow_rewrite_share: float = 0.06
    """Where refilling the cache costs more than `slow_payback` readings of it, this share applies instead."""
    messages_between_cuts: int = 12
    """After a cut or a question to the judge, a cut that is not free waits for this many messages."""
    least_share_of_estimate: float = 0.8
    """A cut that pays is called off if the real texts free less than this share of the estimate."""
    tier_water: float = 0.98
    """The share of a price tier's start from which a cut is made to stay under it."""
    tier_pressure: float = 4
    """The most risk that we accept for that. It only saves money, so it is far less than we accept for room."""
    reasoning_worth: float = 1
    """What it costs, in plain input tokens, to lose a token of reasoning that is bound to the history."""

    # When room is short. The first four are shares of the size at which the host would summarise.

    high_water: float = 0.9
    """Room is short from here on."""
    low_water: float = 0.75
    """A cut for room aims for this size, so that it lasts for many requests."""
    least_relief: float = 0.12
    """A cut for room must free this much."""
    last_resort_water: float = 0.95
    """From here on, the next reply could take the context over the limit, and the last resort begins."""
    brim: float = 0.98
    """From this share of the limit on, the request itself or its reply may not fit, so even a small cut is made."""
    spared_share: float = 0.2
    """If the low-water mark is out of reach, the most needed results stay: this share of all that could be cut."""
    last_resort_pinned: int = 2
    """The last resort leaves the results of this many messages, unless the user has set `JEV_PRESERVE_RECENT`."""
    guards_yield: bool = False
    """The request would be refused, so the to-do list, open failures and documents with instructions may be cut."""
    wanted_for_summary: float = 0.4
    """A cut in place of the host's summary aims to free this share of the history."""
    least_for_summary: float = 0.25
    """If it cannot free this share, the host summarises."""
    pressures: tuple[float, ...] = tuple(1.5**step for step in range(20))
    """The multiples of the usual risk that are tried, in order, until a cut frees enough."""

    # Folds, and the user's budget.
    use_weight: float = 0.5
    """In the need for a step, the chance that a name in it is used counts this much against that of an edit."""
    read_weight: float = 2
    """A read that is still whole counts this much more, since edits quote most of their lines from such reads."""
    edit_need: float = 2
    edit_half_life: int = 40
    new_file_half_life: int = 8
    old_edit_half_life: int = 200
    """The need for a thousand tokens of an edit, halved for so many messages of its file's rest, or of its age."""
    budget_low_water: float = 0.5
    """A cut for the budget aims for this share of it. With a cold cache, one is also made from there on."""
    budget_pressure: float = 4
    budget_need: float = 0.03
    """To go that far down we accept this much risk for a result, and this need for each thousand tokens of a step."""
    budget_reach: float = 0.68
    """If that leaves more than this share of the budget, both rise in stages."""
    budget_relief: float = 0.25
    least_budget_relief: float = 0.1
    """A cut for the budget must free that share of the context, or this share of the budget if it is then kept."""

    # The hosted judge.

    rank_weight: float = 0.5
    """How far a result's rank among the judge's scores shifts the local estimate."""
    opinion_messages: int = 20
    """The judge's answer stands for this many messages, or until the user's next prompt."""

    @property
    def fewest_pinned(self) -> int:
        return self.last_resort_pinned if self.settings.preserve_recent is None else self.settings.pinned


STRENGTHS: dict[Strength, Tuning] = {
    "gentle": Tuning(edit_risk=0.015, outline_chars=20_000),
    "normal": Tuning(),
    "strong": Tuning(edit_risk=0.07, outline_chars=5000, mid_turn_pressure=0.5),
}
"""What `JEV_STRENGTH` chooses from."""


def for_local_models(tuning: Tuning) -> Tuning:
    """Returns a tuning whose cuts are only for room, and few and deep, since the user waits for each to be read.

    A small model may never call recall, so a cut keeps the lines that it is being asked about.
    """
    settings = replace(tuning.settings, mode="room") if tuning.settings.mode == "careful" else tuning.settings
    return replace(tuning, settings=settings, low_water=0.35, least_relief=0.3, named_chars=400)


def for_few_cuts(tuning: Tuning, limit: int) -> Tuning:
    """Returns a tuning whose cuts go far down at a large limit, since each has much to cache again."""
    return replace(tuning, low_water=min(tuning.low_water, max(0.3, 70_000 / limit)), spared_share=0.1)
