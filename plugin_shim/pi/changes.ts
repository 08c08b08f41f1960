// jev-compaction for Pi: the worker's edits and restores, as new contents for Pi's entries.
import type { Edit, Json } from "../jev-compaction.ts"
import { callsOf, type Projected, type Step } from "./steps.ts"

/** New content by the id of its entry, or null to leave that message out. */
export type Changes = Map<string, Json[] | null>

export function changesFor(steps: Step[], edits: Edit[]): Changes {
  const changes: Changes = new Map()
  function leaveOut({ id, message }: Step, goes: (block: Json) => boolean) {
    const kept = (changes.get(id) ?? message.content).filter((block: Json) => !goes(block))
    return changes.set(id, kept)
  }
  for (const { action, message, call: nth = 0, text } of edits) {
    const step = steps[message]
    const { call, result } = callsOf(step)[nth] ?? {}
    if (action === "drop_message") for (const { id } of [step, ...step.results]) changes.set(id, null)
    else if (action === "drop_reasoning") leaveOut(step, (block) => block.type === "thinking")
    else if (result && action === "remove") leaveOut(step, (block) => block === call).set(result.id, null)
    else if (result && typeof text === "string") changes.set(result.id, [{ type: "text", text }])
  }
  return changes
}

/** What a result held before we cut it. That is the original, unless another extension had changed it. */
export function uncut(projected: Projected[], id: string): Json[] {
  const entries = projected.map(({ sourceEntry }) => sourceEntry)
  const isOurs = ({ content }: Json) => /\[jev: this call ran; [^\n]*\]$/.test(content[0]?.text ?? "")
  const theirs = entries.findLast((each) => each.targetId === id && each.replacement && !isOurs(each.replacement))
  return (theirs?.replacement ?? entries.find((each) => each.id === id).message).content
}

/** The content of an entry's message in the coming request, or null if it is left out. */
function contentOf(projected: Projected[], changes: Changes, id: string): Json[] | null {
  if (changes.has(id)) return changes.get(id) ?? null
  return projected.find(({ sourceEntry }) => sourceEntry.id === id)?.messages[0]?.content ?? null
}

/** Brings back a removed call of this stored step, with its result and text. Its reasoning comes only if asked for. */
export function reinstate(projected: Projected[], changes: Changes, step: Step, result: string, reasoning = false) {
  changes.set(result, uncut(projected, result))
  const present = new Set(contentOf(projected, changes, step.id)?.map((block) => JSON.stringify(block)))
  const resultOf = new Map(callsOf(step).map((each) => [each.call, each.result]))
  const stays = (block: Json) => {
    const own = resultOf.get(block)
    if (own) return contentOf(projected, changes, own.id)
    return block.type === "text" || (reasoning && block.type === "thinking") || present.has(JSON.stringify(block))
  }
  changes.set(step.id, step.message.content.filter(stays))
}

export function entriesFor(changes: Changes): Json[] {
  return [...changes].map(([targetId, content]) => ({
    type: "context_edit",
    targetId,
    replacement: content && { content },
  }))
}

/** A request's messages are copies with no ids, so they are matched by what they hold. */
export function withChanges(messages: Json[], projected: Projected[], changes: Changes): Json[] {
  const keyOf = ({ role, timestamp, toolCallId, content }: Json) =>
    JSON.stringify([role, timestamp, toolCallId, content])
  // For each message that is sent now: what goes in its place, and then any that come back after it.
  const successors = new Map<string, Json[][]>()
  let latest: Json[] = []
  for (const { sourceEntry, messages: own } of projected) {
    const content = changes.get(sourceEntry.id)
    if (!own.length && content) latest.push({ ...sourceEntry.message, content })
    for (const message of own.filter(({ role }) => role !== "system")) {
      latest = [content === undefined ? {} : content && { content }]
      successors.set(keyOf(message), [...(successors.get(keyOf(message)) ?? []), latest])
    }
  }
  return messages.flatMap((message) => {
    const [change, ...following] = successors.get(keyOf(message))?.shift() ?? [{}]
    return change ? [{ ...message, ...change }, ...following] : following
  })
}
