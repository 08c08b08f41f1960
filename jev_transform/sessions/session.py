"""One conversation between requests: its history, its cuts, and the edits that follow from the two.

The ledger holds the cuts. Everything else can be rebuilt from the messages.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from jev_transform.config.settings import Roles, Settings
from jev_transform.evidence.roles import with_roles
from jev_transform.evidence.signals import Signals
from jev_transform.provider.model import LOCAL, Model
from jev_transform.sessions.applied import apply_cuts
from jev_transform.sessions.cuts import Abilities, Action, CutRecord, CutStatus, Opinion
from jev_transform.sessions.meter import Meter
from jev_transform.transcript.history import Entry, History, digest_in
from jev_transform.transcript.markers import marker_of
from jev_transform.transcript.messages import Message, Usage, well_formed

LEAST_COUNTED_SHARE = 0.25
"""A count below this share of the history cannot be its size. Some gateways report only what was not cached."""
TRUNCATED_SHARE = 0.55


class Pacing(Struct, frozen=True, kw_only=True):
    """A moment is given as the number of messages that the history had then."""

    cut_at: int = 0
    asked_at: int = 0
    """When the judge last answered."""
    silences: int = 0
    """How many times in a row it has left calls unanswered."""
    next_asking: int = 0
    runs_asked_at: int | None = None
    """The reply about whose runs of similar lines the judge was last asked."""
    next_weighing: int = 0
    last_reason: object = None
    """The reason to wait that the last weighing found. It is repeated until the next one."""


class Scale(Struct, frozen=True):
    """What a session's usage has shown. It outlasts a change to the history."""

    rate: float = 0
    outside: int | None = None
    """What the provider counts beyond the transcript: the system prompt, the tools, and any error in our sizes."""
    cache_life_s: int = 0
    usage: Usage | None = None
    """The newest usage that has been taken into account."""
    window: int = 0
    window_of: str = ""
    """The window that a refusal for size has shown, and the model whose it is."""
    refused_bytes: int = 0
    """The size of the smallest request that was refused for its bytes."""


class Session:
    """Sizes here are in the provider's tokens. Those in `history`, `applied` and the records are our own estimates."""

    def __init__(self, name: str, abilities: Abilities, directory: str = "") -> None:
        """`directory` is the project's folder. It stands in where a message does not name its own."""
        self.directory = directory
        self.name = name
        self.abilities = abilities
        self.records: dict[str, CutRecord] = {}
        """All that the ledger has for this session, restored cuts included."""
        self.restored: frozenset[str] = frozenset()
        """The digests of the results that the user has restored, and that are never cut again."""
        self.wanted_back: list[str] = []
        """The keys of the cuts that the user has asked to have back, and that are not restored yet."""
        self.cuts: dict[str, CutRecord] = {}
        """The cuts to apply. Where the host stores cuts, these are only the ones of the latest request."""
        self.withdrawn: set[str] = set()
        """The keys of cuts that no longer hold, and that the ledger has yet to drop."""
        self.unstored: dict[str, CutRecord] = {}
        """The cuts that had to be made while the ledger could not take them."""
        self.opinions: dict[str, Opinion] = {}
        self.ledger_version: int | None = None
        """The ledger's `version` when the cuts were read from it."""
        self.touched_at = 0
        self.has_bound_thinking = False
        """A model that binds its thinking has served it, so signed thinking of unknown origin may be bound."""
        self.is_truncated = False
        """The newest usage shows that a local server gave its model only a part of the request."""
        self.spells_out_markers = False
        """The model may be small enough to take a marker for content."""
        self.has_restarted = True
        """The history has been read afresh since the cuts were last compared with it."""
        self.pacing = Pacing()
        self._given: list[Message] = []
        self._roles: Roles = ()
        """The messages as they were last passed, and the roles that `history` has given their tools."""
        self.history = History(self.directory)
        self.signals = Signals(self.history)
        self.meter, self.scale = Meter(self.history), Scale()
        self.applied = apply_cuts(self.history, self.cuts, abilities.actions)

    def update(self, messages: Sequence[Message], roles: Roles = ()) -> None:
        """Follows the host's history. If an old message or a tool's role has changed, all are read again."""
        known, self._given = self._given, list(messages)
        restarts = self._given[: len(known)] != known or roles != self._roles
        self._roles = roles
        if restarts:
            self.history = History(self.directory)
            self.signals = Signals(self.history)
            self.meter, self.has_restarted = Meter(self.history, self.scale.rate), True
        if len(messages) < len(known):
            self.pacing = Pacing()
        new = range(len(self.history.messages), len(messages))
        for index in new:
            self.history.append(with_roles(messages[index], roles))
        self.signals.catch_up()
        if restarts:
            self.applied = apply_cuts(self.history, self.cuts, self.abilities.actions)
        elif any(map(self._concerns_cuts, new)):
            # The call that carries a record also decides whether the steps before it are folded.
            carries = any(cut.fold for at in new for e in self.history.by_message[at] if (cut := self.cuts.get(e.key)))
            self._apply_again(range(len(messages)) if carries else new)
            self.has_restarted |= carries

    def measure(self, model: Model, *, trusts_usage: bool = True) -> None:
        """Learns from the usage of the new replies. The earlier cuts must have been applied."""
        history, meter, scale = self.history, self.meter, self.scale
        meter.cut_before.add(self.pacing.cut_at)
        # An old result that has been changed is whole again, but the newest usage is of a request with its cut.
        has_changed = meter.last_report is None and scale.usage is not None
        if meter.last_report is None and meter.has_new_usage:
            meter.cut_before.update(entry.message + cut.distance for entry, cut in self.stand_ins() if cut)
        first = meter.catch_up(model)
        if first is not None and (resized := list(filter(self._concerns_cuts, range(first, len(history.messages))))):
            self._apply_again(resized)
        at, outside = meter.last_report, scale.outside
        if (
            at is not None
            and at >= history.live_from
            and (usage := history.messages[at].usage)
            and usage != scale.usage
        ):
            sent = self.tokens - self.tokens_from(at)
            self.is_truncated = trusts_usage and model.family is LOCAL and usage.prompt < TRUNCATED_SHARE * sent
            is_believed = trusts_usage and usage.prompt >= LEAST_COUNTED_SHARE * sent and not self.is_truncated
            if is_believed and not (has_changed and usage.prompt < sent):
                outside = usage.prompt - sent
            scale = replace(scale, outside=outside, usage=usage)
            scale = replace(scale, window=0, window_of="") if is_believed and usage.prompt > scale.window else scale
        rate = meter.rate if scale.usage else 0
        self.scale = replace(scale, rate=rate, cache_life_s=meter.cache_life_s or scale.cache_life_s)

    def note_refusal(self, model_id: str, tokens: int, window: int) -> None:
        """Learns from the provider's refusal of a request of this size. With no `window`, that size is too much."""
        self.scale = replace(self.scale, outside=tokens - self.tokens, window=window or tokens, window_of=model_id)

    def note_refused_bytes(self, size: int) -> None:
        self.scale = replace(self.scale, refused_bytes=min(size, self.scale.refused_bytes or size))

    def note_accepted_bytes(self, size: int) -> None:
        """Forgets a limit on bytes once a request that was as large has succeeded."""
        if 0 < self.scale.refused_bytes <= size:
            self.scale = replace(self.scale, refused_bytes=0)

    def counted(self, estimate: float) -> int:
        """Returns what the provider would count for one of our estimates."""
        return round(self.meter.rate * estimate)

    def set_cuts(self, cuts: dict[str, CutRecord]) -> None:
        before = self.cuts
        if cuts != before:
            self.cuts = cuts
            changed = {key for key, cut in cuts.items() if cut is not before.get(key)} | (before.keys() - cuts.keys())
            self._apply_again(self._messages_with(changed))

    def add_records(self, records: Iterable[CutRecord]) -> None:
        new = {record.key: record for record in records}
        made = self._as_applied(each for each in new.values() if each.standing is CutStatus.CUT)
        self.set_records(self.records | new)
        self.set_cuts(self.cuts | made)

    def gains(self, records: Iterable[CutRecord]) -> dict[int, int]:
        """Returns the tokens that these new cuts would free in each message."""
        new, before = self._as_applied(records), self.applied
        touched = self._messages_with(new)
        after = apply_cuts(self.history, self.cuts | new, self.abilities.actions, before, touched)
        return {at: self.counted(after.saved.get(at, 0) - before.saved.get(at, 0)) for at in touched}

    def _as_applied(self, records: Iterable[CutRecord]) -> dict[str, CutRecord]:
        """A fold can take in a result that the host has stored as cut, which now has another key."""
        stored = self.stand_ins() if self.abilities.stores_cuts else ()
        stored_as = {cut.key: entry.key for entry, cut in stored if cut and entry.marked}
        return {stored_as.get(record.key, record.key): record for record in records}

    def _messages_with(self, keys: Iterable[str]) -> set[int]:
        return {self.history.places[key] for key in keys if key in self.history.places}

    def set_records(self, records: dict[str, CutRecord]) -> None:
        self.records = records
        # Few records have another standing, so these are the only ones that need a closer look.
        others = {key: cut.standing for key, cut in records.items() if cut.standing}
        restored = {key for key, standing in others.items() if standing is CutStatus.RESTORED}
        self.restored = frozenset(map(digest_in, restored))
        self.wanted_back = [key for key in others if key not in restored]
        if not self.abilities.stores_cuts:
            carriers = (
                {cut.fold for key, cut in records.items() if cut.fold and key not in restored} if restored else ()
            )
            self.set_cuts({key: cut for key, cut in records.items() if key not in restored or key in carriers})

    def rename(self, keys: Mapping[str, str]) -> None:
        """Gives cuts and opinions that an earlier release stored their new keys."""
        self.opinions = {keys.get(key, key): opinion for key, opinion in self.opinions.items()}
        self.set_records(
            {keys.get(key, key): replace(cut, key=keys.get(key, key)) for key, cut in self.records.items()}
        )

    def withdraw_misplaced(self, settings: Settings) -> None:
        """Takes back the cuts that a change to the history has left on the newest messages, or on a look-alike."""
        undone = set(self._among_the_newest(settings))
        if self.has_restarted:
            undone |= set(self._on_look_alikes())
        self.withdraw(undone)
        if self.has_restarted:
            self.withdraw(self._outdated_records())

    def blank_outdated_records(self) -> None:
        """Sends only the marker of each record whose steps are not all there. A summariser may get only some steps."""
        blank = {key: replace(self.cuts[key], text=marker_of(self.cuts[key].text)) for key in self._outdated_records()}
        self.set_cuts(self.cuts | blank)

    def withdraw(self, keys: set[str]) -> None:
        """Takes back these cuts. A call that carries a record takes the rest of its fold with it."""
        if keys:
            undone = keys | {key for key, cut in self.cuts.items() if cut.fold in keys}
            self.withdrawn |= undone
            # The newest usage is of a request that had these cuts, so nothing more is learnt from it.
            usages = (message.usage for message in reversed(self.history.messages) if message.usage)
            self.scale = replace(self.scale, usage=next(usages, self.scale.usage))
            self.unstored = {key: cut for key, cut in self.unstored.items() if key not in undone}
            self.set_records({key: cut for key, cut in self.records.items() if key not in undone})

    def _among_the_newest(self, settings: Settings) -> Iterator[str]:
        """A deep cut that was made there stays, unless its message has moved nearer the end."""
        history, length = self.history, len(self.history.messages)
        for at in {0, *range(max(1, length - settings.pinned), length)} if length else ():
            keys = [entry.key for entry in history.by_message[at]] + [each.key for each in history.reports.get(at, ())]
            # Thinking that a cut has made stale must not come back.
            keys += [] if self._may_be_stale(at) else [history.reasoning_keys.get(at, "")]
            for cut in filter(None, map(self.cuts.get, keys)):
                stays = settings.preserve_recent is None and 0 < cut.distance <= length - at
                if cut.action is not Action.SHAPE and not stays:
                    yield cut.key

    def _may_be_stale(self, message: int) -> bool:
        own = self.history.messages[message]
        return self.has_bound_thinking and (own.signed or bool(own.model))

    def _on_look_alikes(self) -> Iterator[str]:
        history, places = self.history, self.history.places
        for key, cut in self.cuts.items():
            if key in places and cut.fold and cut.fold not in places:
                yield key
            is_stale = key in places and cut.action is Action.DROP_REASONING and self._may_be_stale(places[key])
            if (
                cut.next_call
                and key in places
                and not is_stale
                and history.next_call(places[key]) not in ("", cut.next_call)
            ):
                yield key

    def _outdated_records(self) -> set[str]:
        """Returns the carriers whose record tells of a call or a word that this history does not have.

        A call's key comes from all of its content. Every other line of a record is one that the model said.
        """
        history, members = self.history, defaultdict[str, list[CutRecord]](list)
        for key, cut in self.records.items():
            if cut.fold not in ("", key) and key in history.places:
                members[cut.fold].append(cut)

        def is_outdated(carrier: CutRecord) -> bool:
            own = members[carrier.key]
            texts = (text for at in {history.places[cut.key] for cut in own} for text in history.messages[at].texts)
            said = {"", *well_formed("\n".join(texts)).split("\n")}
            calls = [line for line in carrier.steps.split("\n") if line not in said]
            titles = tuple({f"- {cut.title}" for cut in own})
            return len(calls) != len(own) or not all(line.startswith(titles) for line in calls)

        return {key for key, cut in self.cuts.items() if cut.steps and key in history.places and is_outdated(cut)}

    def stand_ins(self) -> list[tuple[Entry, CutRecord | None]]:
        """Returns every call that the model no longer sees as it was, with its record if the ledger has one."""
        by_key = self.history.by_key
        found: list[tuple[Entry, CutRecord | None]] = [
            (by_key[key], cut) for key, cut in self.cuts.items() if key in by_key and not cut.is_refill
        ]
        if self.abilities.stores_cuts and self.history.marked:
            by_text = {cut.text.strip(): cut for cut in self.records.values()}
            found += [(entry, by_text.get(entry.call.result.strip())) for entry in self.history.marked]
        return found

    @property
    def tokens(self) -> int:
        """The size of the history as it is sent."""
        return self.tokens_from(0)

    @property
    def hidden(self) -> int:
        """The tokens that our cuts keep out of the request, with those that the host has stored as cut."""
        return self.counted(self._saved_from(self.history.live_from) + self.history.hidden)

    def tokens_from(self, message: int) -> int:
        """Returns the size, as sent, of this message and all later ones."""
        history, message = self.history, max(message, self.history.live_from)
        size = history.tokens - history.starts[message] if message < len(history.starts) else 0
        return self.counted(size - self._saved_from(message))

    def recall_id(self, entry: Entry) -> str | None:
        return entry.id if self.abilities.recall else None

    def freed(self, entry: Entry) -> int:
        cut = self.cuts.get(entry.key)
        return cut.freed if cut else 0

    def is_removed(self, entry: Entry) -> bool:
        cut = self.cuts.get(entry.key)
        return cut is not None and cut.action in (Action.REMOVE, Action.DROP_MESSAGE)

    def as_sent(self) -> tuple[list[Message], list[Entry]]:
        """Returns the messages with the cuts made, each at its index, and the entry of every call that is left."""
        messages, entries = [], []
        for message, own in zip(self.history.messages, self.history.by_message, strict=True):
            cuts = [(entry, self.cuts.get(entry.key)) for entry in own]
            left = [(entry, cut) for entry, cut in cuts if not self.is_removed(entry)]
            calls = [
                replace(e.call, result=cut.text, attachments=0, media=(), numbered=(0, 0)) if cut else e.call
                for e, cut in left
            ]
            messages.append(replace(message, calls=tuple(calls)))
            entries += [entry for entry, _ in left]
        return messages, entries

    def _saved_from(self, message: int) -> int:
        saved = self.applied.saved_from
        return saved[message] if message < len(saved) else 0

    def _apply_again(self, touched: Iterable[int]) -> None:
        self.applied = apply_cuts(self.history, self.cuts, self.abilities.actions, self.applied, touched)

    def _concerns_cuts(self, index: int) -> bool:
        own = self.history.by_message[index]
        keys = [self.history.reasoning_keys.get(index), *(each.key for each in self.history.reports.get(index, ()))]
        return any(key in self.cuts for key in keys) or any(entry.marked or entry.key in self.cuts for entry in own)


def fetched_back(session: Session, since: int = 0) -> list[tuple[Entry, Entry]]:
    """Returns each cut result with a call that fetched it. A call that was made before the cut does not count."""

    def is_fetch(older: Entry, newer: Entry) -> bool:
        cut = session.cuts.get(older.key)
        return older.marked or (cut is not None and not cut.is_refill and newer.message >= older.message + cut.distance)

    newest = takewhile(lambda pair: pair[1].message >= since, reversed(session.signals.refetches))
    return [pair for pair in newest if is_fetch(*pair)]
