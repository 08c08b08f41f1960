// jev-compaction for Pi: its entries as the worker's steps.
import type { Json } from "../jev-compaction.ts"

/** A message, and the id of the entry that holds it. */
export type Item = { id: string; message: Json }
export type Step = Item & { results: Item[] }
/** An entry as Pi projects it: with the messages that it adds to a request, after all edits. */
export type Projected = { sourceEntry: Json; messages: Json[] }

export function stepsOf(projected: Projected[]): Step[] {
  const steps: Step[] = []
  let reply: Step | undefined
  for (const { sourceEntry, messages } of projected) {
    const { id } = sourceEntry
    for (const message of messages) {
      if (message.role === "toolResult") reply?.results.push({ id, message })
      else if (message.role !== "system" && !message.excludeFromContext) steps.push({ id, message, results: [] })
      if (message.role === "assistant") reply = steps.at(-1)
    }
  }
  return steps
}

/** The steps as they were before any edit. */
export function originalSteps(entries: Json[]): Step[] {
  return stepsOf(entries.map((entry) => ({ sourceEntry: entry, messages: entry.message ? [entry.message] : [] })))
}

/** Every result that a branch has held: the originals, and what any extension put in their place. */
export function storedSteps(branch: Json[]): Step[] {
  const steps = originalSteps(branch)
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
export function slim({ message, results }: Step): Json[] {
  const slimBlock = ({ data, ...block }: Json) => (typeof data === "string" ? { ...block, size: data.length } : block)
  return [message, ...results.map((result) => result.message)].map(({ content, details, nestedCalls, ...rest }) => ({
    ...rest,
    content: Array.isArray(content) ? content.map(slimBlock) : content,
  }))
}

/** Some providers give every call the same id, so each result is used once, in order. */
export function callsOf({ message, results }: Step): { call: Json; result?: Item }[] {
  const unused = new Set(results)
  return (Array.isArray(message.content) ? message.content : [])
    .filter((block: Json) => block.type === "toolCall")
    .map((call: Json) => {
      const result = [...unused].find((each) => each.message.toolCallId === call.id)
      if (result) unused.delete(result)
      return { call, result }
    })
}
