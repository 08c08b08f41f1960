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

/** A step for all that was said, and for every result in the log: the originals, and what was put in their place. */
export function storedSteps(session: Json): Step[] {
  const latest = new Map<string, Step>()
  const stepEndingIn = new Map<number, Step>()
  for (const event of session.snapshotEvents()) {
    const place = `${event.data.turn}:${event.data.step}`
    if (event.type === "assistant/message") latest.set(place, [event])
    if (event.type === "user/message") stepEndingIn.set(event.seq, [event])
    if (event.type === "assistant/message") stepEndingIn.set(event.seq, [withOnly(event, isSaid)])
    if (event.type !== "tool/result") continue
    const [siblings, replaced] = [latest.get(place), stepEndingIn.get(event.surfaceOp?.startSeq)]
    if (replaced) stepEndingIn.set(event.seq, [replaced[0], event])
    else if (siblings) stepEndingIn.set(event.seq, [withOneCall(siblings, event), event])
    if (!replaced) siblings?.push(event)
  }
  return [...stepEndingIn.values()]
}

const isSaid = ({ type }: Json) => type !== "tool-call"

function withOnly(reply: Json, stays: (block: Json) => boolean): Json {
  const { message } = reply.data
  return { ...reply, data: { ...reply.data, message: { ...message, content: message.content.filter(stays) } } }
}

/** The reply with only the call that this result answers. Calls that share an id get their results in order. */
function withOneCall([reply, ...earlier]: Step, result: Json): Json {
  const { toolCallId } = result.data.message
  const { message } = reply.data
  const calls = message.content.filter(({ type, id }: Json) => type === "tool-call" && id === toolCallId)
  const nth = earlier.filter(({ data }) => data.message.toolCallId === toolCallId).length
  return withOnly(reply, (block) => block === calls[nth])
}

/** Steps as the worker reads them: each with its working folder, and without the bulk that the model never sees. */
export function slimmed(session: Json, steps: Step[]): Json[][] {
  const moves = session.snapshotEvents().filter(({ type }: Json) => type === "working-directory/change")
  const folderAt = (seq = Infinity) => moves.findLast((move: Json) => move.seq < seq)?.data.cwd ?? session.header.cwd
  return steps.map((step) =>
    step.map((event) => {
      const { role, content, toolCallId, isError, source } = messageOf(event)
      const { kind, provider, model } = source ?? {}
      const message = { role, content, toolCallId, isError, source: { kind, provider, model } }
      return { time: event.time, usage: event.data.usage, cwd: folderAt(step[0].seq), message }
    }),
  )
}

/** The event that holds the result of a step's nth call. Calls that share an id get their results in order. */
function resultOf([reply, ...results]: Step, nth: number): Json {
  const calls = reply.data.message.content.filter((block: Json) => block.type === "tool-call")
  const earlier = calls.slice(0, nth).filter(({ id }: Json) => id === calls[nth].id)
  return results.filter(({ data }) => data.message.toolCallId === calls[nth].id)[earlier.length]
}

/** What a result held before we cut it. That is the original, unless another plugin had changed it. */
function uncut(session: Json, event: Json): Json[] {
  const { content } = event.data.message
  const isOurs = event.surfaceOp?.op === "replace" && /\[jev: this call ran; [^\n]*\]$/.test(content[0]?.text ?? "")
  return isOurs ? uncut(session, session.eventAt(event.surfaceOp.startSeq)) : content
}

/** Call this only inside a turn: the host refuses to reload a log that has a replacement between two turns. */
export function store(session: Json, meter: Json, steps: Step[], edits: Edit[], restores: Json[]) {
  function replace(event: Json, content: Json[]) {
    const { seq, data } = event
    session.append("compaction/prune", {
      shadowedRange: { start: seq, end: seq },
      shadowedSeqs: [seq],
      shadowedTokenCount: meter.estimateMessage(session.deriveEventMessage(event)),
    })
    session.append(
      "tool/result",
      { ...data, message: { ...data.message, content } },
      { surfaceOp: { op: "replace", startSeq: seq, endSeq: seq }, sourceEventSeqs: [seq] },
    )
  }
  for (const { message, call = 0, text } of edits) replace(resultOf(steps[message], call), [{ type: "text", text }])
  for (const { message, call } of restores) {
    const event = resultOf(steps[message], call)
    replace(event, uncut(session, event))
  }
}
