// jev-compaction for Pi: its entries as the worker's steps, and the worker's edits as its `context_edit` entries.
import type { Edit, Json } from "../jev-compaction.ts"

/** A message, and the id of the entry that holds it. */
export type Item = { id: string; message: Json }
export type Step = Item & { results: Item[]; warmedAt?: number }
/** New content for an item, or null to leave it out. */
export type Changes = Map<Item, Json[] | null>

/** Takes entries as Pi projects them: each with the messages that it adds to a request. */
export function stepsOf(projected: { sourceEntry: Json; messages: Json[] }[]): Step[] {
  const steps: Step[] = []
  let reply: Step | undefined
  for (const { sourceEntry, messages } of projected) {
    const { id, type, kind, timestamp } = sourceEntry
    if (reply && type === "usage" && kind === "cache_warm") reply.warmedAt = Date.parse(timestamp)
    for (const message of messages) {
      if (message.role === "toolResult") reply?.results.push({ id, message })
      else if (message.role !== "system" && !message.excludeFromContext) steps.push({ id, message, results: [] })
      if (message.role === "assistant") reply = steps.at(-1)
    }
  }
  return steps
}

/** Every result that a branch has held: the originals, and what any extension put in their place. */
export function storedSteps(branch: Json[]): Step[] {
  const steps = stepsOf(branch.map((entry) => ({ sourceEntry: entry, messages: entry.message ? [entry.message] : [] })))
  const stepWith = new Map(steps.flatMap((step) => step.results.map(({ id }) => [id, step] as const)))
  const replaced = branch.flatMap(({ targetId, replacement }) => {
    const step = replacement && stepWith.get(targetId)
    const swap = ({ id, message }: Item) => ({
      id,
      message: id === targetId ? { ...message, ...replacement } : message,
    })
    return step ? [{ ...step, results: step.results.map(swap) }] : []
  })
  return [...steps, ...replaced]
}

/** A step as the worker reads it, without the bulk that tells it nothing. */
export function slim({ message, results, warmedAt }: Step): Json[] {
  // The worker takes a reply's time for when the cache was last used, and Pi may have warmed it since.
  const first = { ...message, timestamp: warmedAt ?? message.timestamp }
  return [first, ...results.map((result) => result.message)].map(({ content, details, nestedCalls, ...rest }) => ({
    ...rest,
    content: Array.isArray(content) ? content.map(({ data, ...block }) => block) : content,
  }))
}

/** Some providers give every call the same id, so each result is used once, in order. */
export function callsOf({ message, results }: Step): { call: Json; result?: Item }[] {
  const unused = new Set(results)
  return message.content
    .filter((block: Json) => block.type === "toolCall")
    .map((call: Json) => {
      const result = [...unused].find((each) => each.message.toolCallId === call.id)
      if (result) unused.delete(result)
      return { call, result }
    })
}

export const ACTIONS = ["shape", "truncate", "remove", "drop_reasoning", "drop_message"]

export function changesFor(steps: Step[], edits: Edit[]): Changes {
  const changes: Changes = new Map()
  const leaveOut = (step: Step, goes: (block: Json) => boolean) =>
    changes.set(
      step,
      (changes.get(step) ?? step.message.content).filter((block: Json) => !goes(block)),
    )
  for (const { action, message, call: nth = 0, text } of edits) {
    const step = steps[message]
    const { call, result } = callsOf(step)[nth] ?? {}
    if (action === "drop_message") for (const item of [step, ...step.results]) changes.set(item, null)
    else if (action === "drop_reasoning") leaveOut(step, (block) => block.type === "thinking")
    else if (result && action === "remove") leaveOut(step, (block) => block === call).set(result, null)
    else if (result && typeof text === "string") changes.set(result, [{ type: "text", text }])
  }
  return changes
}

export function entriesFor(changes: Changes): Json[] {
  return [...changes].map(([{ id }, content]) => ({
    type: "context_edit",
    targetId: id,
    replacement: content && { content },
  }))
}

/** A request's messages are copies with no ids, so they are matched by what they hold. */
export function withChanges(messages: Json[], changes: Changes): Json[] {
  const key = ({ role, timestamp, toolCallId, content }: Json) => JSON.stringify([role, timestamp, toolCallId, content])
  const contents = new Map([...changes].map(([{ message }, content]) => [key(message), content]))
  return messages.flatMap((message) => {
    const content = contents.get(key(message))
    if (content === undefined) return [message]
    return content ? [{ ...message, content }] : []
  })
}
