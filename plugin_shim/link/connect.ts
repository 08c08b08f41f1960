// The link to the worker. The shims of Pi and DeepSeek Harness use it too, through the default export.
import { type Edit, type Json, type Log, quietly, within } from "./basics.ts"
import { type Known, lastEdits, same, trim, unknownSession } from "./memory.ts"
import { GARBLED, type Hello, superviseWorker } from "./worker.ts"

const GUARD_MS = 3000
const NO_RECALL = "Recall is not available now. Run the tool again only if it changes nothing."
const MARKER_REFUSED =
  "Not run: this call holds a [jev: ...] marker, which stands for text that was cut from this conversation. " +
  "Read the file again to get the real text, then repeat the call with it."

export type Link = ReturnType<typeof connect>

/** Whether the worker's `ready` frame has told us that there is no need to ask about this call. */
function writesNothing({ unguarded, shells, may_write }: Json = {}, tool: string, input: Json): boolean {
  if (tool === RECALL.name || unguarded?.includes(tool)) return true
  return shells?.includes(tool) && typeof input?.command === "string" && !new RegExp(may_write, "i").test(input.command)
}

/** Whether the input has a marker that ends one of these results, or that a fold follows. Quotes may be escaped in a shell command. */
function holdsMarker(input: Json, results: Json): boolean {
  const bare = (text: string) => text.replace(/["'\\]/g, "")
  const written = bare(JSON.stringify(input) ?? "")
  if (!written.includes("[jev: ")) return false
  const markers = JSON.stringify(results).match(/\[jev: this call ran;[^\]]{1,300}\](?="|\\n\[jev: )/g) ?? []
  return markers.some((marker) => written.includes(bare(marker)))
}

/** `environment` is for a host that mixes a project's variables into its own, which the worker must not get. */
export function connect(hello: Hello, report: Log, environment = process.env) {
  const log: Log = (...entry) => quietly(() => report(...entry))
  const { ready, ask, configure, close, stop, succeeded } = superviseWorker(hello, log, environment)
  /** The most recently used is last. */
  const sessions = new Map<string, Known>()
  let greeting: Json

  function remember(session: string): Known {
    const known = sessions.get(session) ?? unknownSession()
    sessions.delete(session)
    trim(sessions)
    sessions.set(session, Object.assign(known, { usedAt: performance.now() }))
    return known
  }

  async function sync(known: Known, session: string, steps: Json[], request: Json) {
    // A summary or a warming request can come in mid-turn, with a part of the history, and so is not remembered.
    const isAside = request.trigger === "summary"
    if (!isAside) known.latest = { steps, directory: request.directory, recall: request.recall }
    let base = isAside ? 0 : known.base
    const send = () => {
      const changed: Json[] = []
      for (let at = 0; at < steps.length; at++)
        if (!base || !same(steps[at], known.steps[at])) changed.push([at, steps[at]])
      return ask({ type: "prune", session, base, length: steps.length, now: Date.now(), ...request, changed })
    }
    let reply = await send()
    if (reply?.type === "resend") {
      base = 0
      reply = await send()
    }
    const fit = (edits: Json) => Array.isArray(edits) && edits.every((edit) => steps[edit?.message])
    if (reply?.type === "edits" && !fit(reply.edits ?? [])) stop(GARBLED)
    else if (reply?.type === "edits" && isAside) return reply
    else if (reply?.type === "edits") {
      const chars = (base ? known.chars : 0) + reply.asked
      Object.assign(known, { base: reply.id, steps, chars, edits: reply.edits ?? known.edits, pinned: reply.pinned })
      succeeded()
      return { ...reply, edits: known.edits }
    }
    return { edits: lastEdits(known, steps, request.trigger) }
  }

  /** The worker's `edits` frame for this history. If it fails, only `edits` is there: the last ones. */
  function prune(session: string, steps: Json[], request: Json = {}): Promise<{ edits: Edit[] } & Json> {
    const known = remember(session)
    const result = known.turn.then(() => sync(known, session, steps, request))
    known.turn = quietly(() => result)
    return result
  }

  /** Why this call must not run, in words for the model, or undefined if it may. It never throws. */
  async function guard(session: string, tool: string, input: Json): Promise<string | undefined> {
    const known = sessions.get(session)
    if (!known || writesNothing(greeting, tool, input)) return
    const { steps, ...facts } = known.latest
    const frame = { type: "guard", session, tool, input, ...facts }
    let wasResent = false
    const reply = await within(GUARD_MS, async () => {
      greeting = (await ready()) ?? greeting
      const first = await ask(frame)
      wasResent = first?.type === "resend"
      return wasResent && steps.length ? ask({ ...frame, messages: steps }) : first
    })
    if (reply?.text && reply.type === "text") return reply.text
    // A worker that had to be sent the history may know less than we do, for instance if the ledger is locked.
    if (reply?.type === "text" && !wasResent) return
    return (await quietly(() => holdsMarker(input, [known.edits, steps]))) ? MARKER_REFUSED : undefined
  }

  /** `stored` is the history as the host keeps it, which can reach further back than the last request. */
  async function recall(session: string, query: string, stored: Json[] = []): Promise<{ text: string } & Json> {
    const messages = [...stored, ...(sessions.get(session)?.latest.steps ?? [])]
    const reply = await ask({ type: "recall", session, query: String(query), messages })
    return reply?.type === "text" ? reply : { text: NO_RECALL }
  }

  async function forget(session: string) {
    sessions.delete(session)
    await ask({ type: "forget", session })
  }

  ready().then((frame) => (greeting = frame ?? greeting))
  return { ready, ask, configure, prune, guard, recall, forget, close, log }
}

export const RECALL = {
  name: "jev_recall",
  description:
    "Returns earlier parts of this conversation that you no longer see, exactly as they were. It also searches all " +
    "that was cut, folded or summarised: results, inputs, and what you and the user said.",
  query: {
    type: "string",
    description: "The id in a [jev: ...] marker; or words to search for; or an id and words, for its matching lines.",
  },
  forSummary: "End the summary by saying that the jev_recall tool can search all of the earlier history by words.",
}
