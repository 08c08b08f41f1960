"""Chat formats keep a result apart from its call. This joins them into steps, and takes edits back to their blocks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from jev_transform.formats.blocks import ATTACHED, FILES, THINKING, Block
from jev_transform.formats.dialects import Dialect
from jev_transform.formats.sizes import encrypted_tokens, media_of, tokens_of
from jev_transform.sessions.cuts import Action, Edit
from jev_transform.transcript.calls import make_call
from jev_transform.transcript.messages import Call, Media, Message, Status, Usage, tokens_in, well_formed

Role = Literal["user", "assistant"]
_UNDERSTOOD = ("text", "tool_use", *THINKING, *FILES)


class Row(NamedTuple):
    """One message of a chat format."""

    number: int
    role: Role
    blocks: Sequence[Block]
    reply: str | None = None
    """The id of the reply that it is part of, where one reply takes several rows."""
    is_item: bool = False
    """It is an item of OpenAI's Responses API, where a reply is a run of the assistant's items with no id."""
    time: int | None = None
    model: str = ""
    usage: Usage | None = None
    aside_tokens: int = 0
    """The size of its parts that belong to no step, such as a system prompt."""


class Aside(NamedTuple):
    """A message that belongs to no step and is never changed, such as a system prompt."""

    tokens: int
    media: tuple[Media, ...] = ()
    is_system: bool = False


class Part(NamedTuple):
    row: int
    position: int
    block: Block


@dataclass
class Exchange:
    use: Part
    result: Part | None = None
    """The final result. Until it comes, the call is running."""
    progress: list[Part] = field(default_factory=list)
    """The results that came while the call was still running."""


@dataclass
class Step:
    first: Row
    parts: list[Part] = field(default_factory=list)
    """All but the results."""
    exchanges: list[Exchange] = field(default_factory=list)
    is_answered_late: bool = False
    holds_late_result: bool = False

    def message(self, dialect: Dialect) -> Message:
        blocks = [part.block for part in self.parts]
        thinking = [block for block in blocks if block.type in THINKING]
        files = [block for block in blocks if block.type in FILES]
        unknown = [block for block in blocks if block.type not in _UNDERSTOOD]
        progress = [part.block for exchange in self.exchanges for part in exchange.progress]
        results = (exchange.result.block for exchange in self.exchanges if exchange.result)
        progress += [block for result in results for block in result.result_blocks() if _is_unknown(block)]
        other_tokens, sealed = sum(map(tokens_of, unknown + progress)), sum(map(encrypted_tokens, thinking))
        reasoning = tuple(block.thinking for block in thinking)
        has_item = any(block.type == "reasoning" for block in thinking)
        # OpenAI refuses the call of one of its own tools without the reasoning item that led to it.
        needs_reasoning = bool(unknown) and has_item
        texts = tuple(block.text for block in blocks if block.type == "text" and block.text)
        is_users = self.first.role == "user"
        return Message(
            role=self.first.role,
            texts=texts,
            reports=tuple(at for at, text in enumerate(texts) if is_users and dialect.report.match(text)),
            from_host=is_users and bool(texts) and all(map(dialect.note.match, texts)),
            reasoning_needs_calls=has_item,
            reasoning=() if needs_reasoning else reasoning,
            files=tuple(block.type for block in files),
            media=tuple(map(media_of, files)),
            other_tokens=other_tokens + (sealed + sum(map(tokens_in, reasoning)) if needs_reasoning else 0),
            sealed_tokens=0 if needs_reasoning else sealed,
            replaces_earlier=any(map(_is_summary, unknown)),
            calls=tuple(_call(exchange, dialect) for exchange in self.exchanges),
            signed=needs_reasoning or any(block.signature or block.data for block in blocks),
            signatures=" ".join(filter(None, (block.signature or str(block.data or "") for block in thinking))),
            opaque=bool(unknown),
            is_answered_late=self.is_answered_late,
            holds_late_result=self.holds_late_result,
            time=self.first.time,
            model=self.first.model,
            usage=self.first.usage,
        )


def steps_in(rows: Iterable[Row]) -> list[Step]:
    """Joins rows into steps. A result answers the first open call with its id in the newest reply that has one."""
    steps: list[Step] = []
    replies: dict[str | int, Step] = {}
    unanswered: dict[str, list[Exchange]] = {}
    answered: dict[str, Exchange] = {}
    callers: dict[str, Step] = {}
    name: str | int = 0
    previous: Row | None = None
    for row in rows:
        name = name if previous and _continues(previous, row) else row.reply or row.number
        previous = row
        for position, block in enumerate(row.blocks):
            part = Part(row.number, position, block)
            if block.type == "tool_result":
                _answer(unanswered.get(block.tool_use_id, []), part, answered)
                if (caller := callers.get(block.tool_use_id)) and caller is not steps[-1]:
                    caller.is_answered_late = steps[-1].holds_late_result = True
                continue
            if name not in replies:
                replies[name] = Step(row)
                steps.append(replies[name])
            step = replies[name]
            step.parts.append(part)
            if block.type == "tool_use":
                step.exchanges.append(Exchange(part))
                callers[block.id] = step
                unanswered[block.id] = [e for e in step.exchanges if e.use.block.id == block.id and not e.result]
    return steps


def changed_parts(steps: Sequence[Step], edits: Iterable[Edit]) -> Iterator[tuple[Part, str | None]]:
    """Returns each block that the edits concern, with its new text, or with None if it goes."""
    for edit in edits:
        step = steps[edit.message]
        if edit.action is Action.CUT_REPORT:
            yield (
                [part for part in step.parts if part.block.type == "text" and part.block.text][edit.call or 0],
                edit.text,
            )
            continue
        exchanges = step.exchanges if edit.call is None else [step.exchanges[edit.call]]
        results = [exchange.result for exchange in exchanges if exchange.result]
        progress = [part for exchange in exchanges for part in exchange.progress]
        if edit.action is Action.DROP_MESSAGE:
            parts = [*step.parts, *progress, *results]
        elif edit.action is Action.DROP_REASONING:
            parts = [part for part in step.parts if part.block.type in THINKING]
        elif edit.action is Action.REMOVE:
            parts = [exchanges[0].use, *progress, *results]
        else:
            parts = results
        yield from ((part, edit.text) for part in parts)


def changes_by_row(steps: Sequence[Step], edits: Iterable[Edit]) -> dict[int, dict[int, str | None]]:
    changes: dict[int, dict[int, str | None]] = defaultdict(dict)
    for part, text in changed_parts(steps, edits):
        changes[part.row][part.position] = text
    return dict(changes)


def _is_unknown(block: Block) -> bool:
    return block.type != "text" and block.type not in ATTACHED


def _is_summary(block: Block) -> bool:
    """Tells whether this is the provider's own summary. One that it failed to write is empty, and does nothing."""
    is_compaction = block.type.removesuffix(" item") == "compaction" and isinstance(block.source, dict)
    return is_compaction and any(block.source.get(name) for name in ("content", "encrypted_content"))


def _continues(previous: Row, row: Row) -> bool:
    neighbours = previous.number + 1 == row.number and previous.role == row.role == "assistant"
    return neighbours and (previous.is_item or row.is_item)


def _answer(waiting: list[Exchange], result: Part, answered: dict[str, Exchange]) -> None:
    """A call of the Responses API may have several outputs. The last one is its result."""
    name = result.block.tool_use_id
    if waiting and result.block.status == "running":
        waiting[0].progress.append(result)
    elif waiting:
        answered[name] = waiting.pop(0)
        answered[name].result = result
    elif result.block.status == "repeatable" and (exchange := answered.get(name)) and exchange.result:
        exchange.progress.append(exchange.result)
        exchange.result = result


def _call(exchange: Exchange, dialect: Dialect) -> Call:
    use = exchange.use.block
    tool, kind = well_formed(use.name), dialect.kind_of(use.name, use.input)
    if not exchange.result:
        return make_call(tool, kind, use.input, Status.RUNNING, id=use.id)
    result = exchange.result.block
    content = result.result_blocks()
    text = "\n".join(block.text for block in content if block.type == "text")
    failed = result.is_error or result.status == "failed" or dialect.failure.match(text)
    return make_call(
        tool,
        kind,
        use.input,
        Status.FAILED if failed else Status.OK,
        text,
        id=use.id,
        media=tuple(media_of(block) for block in content if block.type in ATTACHED),
        opaque=any(map(_is_unknown, content)),
        # A tool that a search has loaded stays defined only as long as this block stays.
        carries_rules=any(block.type == "tool_reference" for block in content),
    )
