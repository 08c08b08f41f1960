// jev-compaction for DeepSeek Harness: its events as the worker's steps, and the worker's edits as its events.
import type { Edit, Json } from "../jev-compaction.ts"

/** A message's event, then the events of its results. */
export type Step = Json[]

const messageOf = ({ type, data }: Json) => (type === "user/message" ? data : data.message)

/** The steps that the model is shown now. */
export function surfaceSteps(session: Json): Step[] {
  const steps: Step[] = []
  let reply: Step | undefined
  for (const seq of session.surface.nodes) {
    const event = session.eventAt(seq)
    if (event.type === "tool/result") reply?.push(event)
    else if (event.type === "user/message" || event.type === "assistant/message") steps.push([event])
    if (event.type === "assistant/message") reply = steps.at(-1)
  }
  return steps
}

/** A step for every result in the log: the originals, and what any plugin put in their place. */
export function storedSteps(session: Json): Step[] {
  const replies = new Map<string, Json>()
  return session.snapshotEvents().flatMap((event: Json) => {
    const place = `${event.data.turn}:${event.data.step}`
    if (event.type === "assistant/message") replies.set(place, event)
    return event.type === "tool/result" && replies.has(place) ? [[replies.get(place), event]] : []
  })
}

/** A step as the worker reads it, without the bulk that the model never sees. */
export function slim(step: Step): Json[] {
  return step.map((event) => {
    const { role, content, toolCallId, isError, source } = messageOf(event)
    const message = { role, content, toolCallId, isError, source: { provider: source?.provider, model: source?.model } }
    return { time: event.time, usage: event.data.usage, message }
  })
}

/** The event that holds the result of a step's nth call. */
function resultOf([reply, ...results]: Step, nth: number): Json {
  const call = reply.data.message.content.filter((block: Json) => block.type === "tool-call")[nth]
  return results.find(({ data }) => data.message.toolCallId === call.id)
}

export const ACTIONS = ["shape", "truncate"]

/** Only inside a turn: the host refuses to reload a log with a replacement between two. */
export function storeEdits(session: Json, meter: Json, steps: Step[], edits: Edit[]) {
  for (const { message, call = 0, text } of edits) {
    const event = resultOf(steps[message], call)
    const { seq, data } = event
    session.append("compaction/prune", {
      shadowedRange: { start: seq, end: seq },
      shadowedSeqs: [seq],
      shadowedTokenCount: meter.estimateMessage(session.deriveEventMessage(event)),
    })
    session.append(
      "tool/result",
      { ...data, message: { ...data.message, content: [{ type: "text", text }] } },
      { surfaceOp: { op: "replace", startSeq: seq, endSeq: seq }, sourceEventSeqs: [seq] },
    )
  }
}
