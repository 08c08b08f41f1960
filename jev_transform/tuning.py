"""Every threshold of the policy, with its meaning. Fitting and tests pass another `Tuning`, and patch nothing."""

from msgspec import Struct, field

from jev_transform.config.settings import Settings, Strength
from jev_transform.evidence.estimate import Weights, shipped_weights


class Tuning(Struct, frozen=True, kw_only=True):
    settings: Settings = field(default_factory=Settings)
    """The thresholds and choices that are the user's to set."""

    # The local judge.

    weights: Weights = field(default_factory=shipped_weights)
    unknown_tool_shift: float = 1.0
    """Added to the log odds of an MCP or other unknown tool, about which the recorded sessions say little."""
    fetched_back_shift: float = 0.15
    """Added to the log odds of a kind of result, times the logarithm of how many of them were fetched back."""

    # Which results stay whole.

    most_named_documents: int = 8
    """A prompt that names more documents than this is an index, and protects none of them."""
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
    between_turns_pressure: float = 2
    """We accept this much more risk between turns or after a pause, when the next chance to cut is far off."""
    mid_turn_pressure: float = 0.2
    """We accept far less in mid-turn, when the task is still open and a better moment will come."""
    marker_tokens: int = 25
    """The size that we assume for a marker before it is written."""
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
    largest_outline_share: float = 0.5
    """An outline is at most this share of its result."""
    bare_outline_chars: int = 200
    """A result whose outline would be shorter than this may be removed instead."""
    chars_per_name: int = 50
    """The length that we expect an outline to need for each distinctive name."""
    least_outline_chars: int = 80
    """A shorter outline would hold one stray line at best, so none is made."""
    longest_line_to_finish: int = 200
    """The head runs on by up to this many characters, to reach the end of its line."""
    log_tail_lines: int = 5
    log_tail_chars: int = 400
    """A command's output keeps its last lines, within both of these limits."""
    log_failure_chars: int = 1200
    """A command's output keeps this many characters of lines that report a failure."""
    status_notes_chars: int = 2400
    """A status document keeps this many characters of its constraints, blockers and next steps."""

    # When a cut pays.

    least_batch_tokens: int = 2000
    """The cache is not disturbed to free less than this."""
    requests_ahead: int = 4
    """A session that has come this far is expected to make at least this many more requests."""
    largest_rewrite_share: float = 0.1
    """The session could end with the next reply, so rewriting the cache may cost only this share of its bill."""
    cheap_read: float = 0.08
    largest_cheap_rewrite_share: float = 0.07
    """Where a cached token costs less than `cheap_read`, a cut takes longer to pay, so this share applies instead."""
    messages_between_cuts: int = 12
    """After a cut or a question to the judge, a cut that is not free waits for this many messages."""
    least_share_of_estimate: float = 0.8
    """A cut that pays is called off if the real texts free less than this share of the estimate."""
    calls_per_pause: int = 25
    usual_pause: int = 3
    """To save time in mid-turn, weighing pauses one message more for each so many calls, up to this many."""
    long_session_calls: int = 170
    longest_pause: int = 50
    """A session N times this long pauses for N squared messages, up to a limit. So does eager mode's local judge."""
    near_tier_tokens: int = 60_000
    """From this size on we look up whether the model has a dearer price tier. The lowest starts at 100,000."""
    tier_water: float = 0.98
    """The share of a price tier's start from which a cut is made to stay under it."""
    tier_pressure: float = 4
    """The most risk that we accept for that. It only saves money, so it is far less than we accept for room."""
    reasoning_worth: float = 1
    """What it costs, in plain input tokens, to lose a token of reasoning that is bound to the history."""
    replies_to_trust: int = 4
    """After this many replies with no cached tokens, we believe that the provider has no cache."""

    # When room is short. The first four are shares of the size at which the host would summarise.

    high_water: float = 0.9
    """Room is short from here on."""
    low_water: float = 0.7
    """A cut for room aims for this size, so that it lasts for many requests."""
    least_relief: float = 0.12
    """A cut for room must free this much."""
    last_resort_water: float = 0.95
    """From here on, the next reply could take the context over the limit, and the last resort begins."""
    spared_share: float = 0.2
    """If the low-water mark is out of reach, the most needed results stay: this share of all that could be cut."""
    last_resort_pinned: int = 2
    """The last resort leaves the results of this many messages, unless the user has set `JEV_PRESERVE_RECENT`."""
    steps_to_go_by: int = 6
    largest_step_share: float = 0.25
    """For a host that measures first, we leave room for the largest of the last steps, up to this share."""
    most_images: int = 50
    most_request_bytes: int = 32_000_000
    """Some providers refuse a request with more than these two. The water marks apply to them as well."""
    wanted_for_summary: float = 0.4
    """A cut in place of the host's summary aims to free this share of the history."""
    least_for_summary: float = 0.25
    """If it cannot free this share, the host summarises."""
    pressures: tuple[float, ...] = tuple(1.5**step for step in range(20))
    """The multiples of the usual risk that are tried, in order, until a cut frees enough."""

    # The hosted judge.

    rank_weight: float = 0.5
    """How far a result's rank among the judge's scores shifts the local estimate."""
    opinion_messages: int = 20
    """The judge's answer stands for this many messages, or until the user's next prompt."""
    longest_silence_messages: int = 15
    """A judge that keeps failing is still asked again after this many messages."""

    # Shaping.

    shaping_head_lines: int = 5
    shaping_tail_lines: int = 10
    """The first and last lines of an output are never collapsed."""
    shortest_run: int = 8
    """Fewer similar lines in a row than this are left as they are."""
    shaping_least_chars: int = 1000
    shaping_least_share: float = 0.25
    """A result is shaped only if that saves both this many characters and this share of it."""

    @property
    def fewest_pinned(self) -> int:
        return self.last_resort_pinned if self.settings.preserve_recent is None else self.settings.pinned


STRENGTHS: dict[Strength, Tuning] = {
    "gentle": Tuning(edit_risk=0.015, outline_chars=20_000),
    "normal": Tuning(),
    "strong": Tuning(edit_risk=0.07, outline_chars=5000, mid_turn_pressure=0.5),
}
"""What `JEV_STRENGTH` chooses from."""
