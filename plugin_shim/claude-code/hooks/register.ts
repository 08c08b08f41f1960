// jev-compaction for Claude Code: offers the worker's pruned history in place of a summary. It decides nothing.
// A plugin has no Node API here, so this cannot share the other shims' link to the worker.
import { ACTIONS, edited, itemOf, type Json, plainResults, stepsOf, useBlock } from "./steps.ts"

// `jev-compaction install` writes the worker's absolute path here.
const INSTALLED_WORKER = ""

const PROTOCOL = 1
const DEADLINE_MS = 4000
const BYTES_PER_EXTRA_MS = 1000
// One send takes 4 MiB, and a character is up to three bytes.
const CHARS_A_SEND = 1_000_000
const ROWS_OF_ONE_REPLY = 100

const RECALL = {
  name: "jev_recall",
  description: "Returns an earlier tool result that was cut from this conversation, exactly as it was.",
  inputSchema: {
    type: "object",
    properties: {
      query: { type: "string", description: "The id in a [jev: ...] marker, or words to search cut results for." },
    },
    required: ["query"],
  },
  isDeferred: false,
  isReadOnly: true,
  isConcurrencySafe: true,
}

const warned = new Set<string>()

function log($: Json, level: string, text: string) {
  if (warned.has(text)) return
  if (level === "warn") warned.add(text)
  $.ui.log(text, { to: level === "debug" ? "debug" : "transcript" })
}

async function workerPath($: Json): Promise<string> {
  const chosen = (await $.env.get("JEV_WORKER"))?.trim()
  if (chosen) return chosen
  const windows = (await $.env.get("OS")) === "Windows_NT"
  const home = windows ? await $.env.get("USERPROFILE") : await $.env.get("HOME")
  const folders = [...((await $.env.get("PATH")) ?? "").split(windows ? ";" : ":"), `${home}/.local/bin`]
  const paths = folders.map((folder) => `${folder}/jev-compaction${windows ? ".exe" : ""}`)
  // Relative entries are skipped: they would let a cloned project supply the worker.
  for (const path of [INSTALLED_WORKER, ...paths].filter((each) => /^([a-z]:)?[\\/]/i.test(each))) {
    if (await $.fs.exists(path)) return path
  }
  throw new Error("it is not on PATH")
}

async function send($: Json, token: Json, text: string) {
  for (let start = 0, end = 0; start < text.length; start = end) {
    end = start + CHARS_A_SEND
    if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end++
    await $.process.send({ token, text: text.slice(start, end) })
  }
}

async function* framesFrom($: Json, token: Json) {
  for (let unread = ""; ; ) {
    const { stream, text, exit } = await $.process.read({ token })
    if (exit) return
    if (stream !== "stdout") continue
    const lines = (unread + text).split("\n")
    unread = lines.pop() ?? ""
    yield* lines.map((line) => JSON.parse(line))
  }
}

async function exchange($: Json, token: Json, frames: Json[]): Promise<Json> {
  const text = frames.map((frame, at) => `${JSON.stringify({ id: at + 1, ...frame })}\n`).join("")
  let [reply, timer, late]: Json[] = []
  const close = () => $.process.close({ token }).catch(() => {})
  const allow = (ms: number) => {
    timer?.cancel()
    timer = $.clock.after(Math.ceil(ms + DEADLINE_MS + text.length / BYTES_PER_EXTRA_MS), () => (late = close()))
  }
  try {
    allow(0)
    await send($, token, text)
    // Reading on to its exit lets the worker finish its notes for `status`.
    for await (const frame of framesFrom($, token)) {
      if (frame.type === "log") log($, frame.level, frame.text)
      else if (frame.type === "asking") allow(frame.ms)
      else if (frame.id === frames.length) {
        reply = frame
        await $.process.end({ token })
      }
    }
  } catch (error) {
    if (!reply && !late) throw error
  } finally {
    timer?.cancel()
    await close()
  }
  if (!reply) throw new Error(late ? "it did not answer in time" : "it exited")
  return reply
}

/** The reply to the last frame, or undefined after a warning. Questions are rare, so each gets a new worker. */
async function ask($: Json, ...frames: Json[]): Promise<Json> {
  try {
    const [{ version }, directory] = [await $.session.version(), await $.session.cwd()]
    const hello = {
      type: "hello",
      protocol: PROTOCOL,
      host: "claude-code",
      actions: ACTIONS,
      version,
      directory,
      recall: true,
    }
    // A project's own Python files must stay out of the worker.
    const env = { PYTHONPATH: "", PYTHONHOME: "", PYTHONSAFEPATH: "1" }
    const { token } = await $.process.open({ argv: [await workerPath($), "worker"], env })
    return await exchange($, token, [hello, ...frames])
  } catch (error) {
    const fix = "Install jev-compaction or set JEV_WORKER to its path; `jev-compaction doctor` checks it."
    log($, "warn", `The worker failed (${(error as Error).message}), so Claude Code summarises as usual. ${fix}`)
  }
}

async function sessionOf($: Json, { agentId }: Json): Promise<string> {
  return [await $.session.id(), agentId].filter(Boolean).join(":")
}

async function prune($: Json, e: Json, items: Json[], request: Json): Promise<Json[]> {
  const history = { session: await sessionOf($, e), length: items.length, changed: [...items.entries()] }
  return (await ask($, { type: "prune", ...request, ...history }))?.edits ?? []
}

async function compact($: Json, e: Json, next: Json) {
  // A summary written ahead of time would be paid for, and most likely never used.
  if (e.trigger === "precompute") return { skip: "jev-compaction prunes when the context is full" }
  if (e.trigger === "manual" && e.instructions) return next(e)
  const steps = stepsOf(e.messages)
  const sent = plainResults(await $.session.messages({ as: "api", agentId: e.agentId }))
  const model = { id: await $.session.model(), context_limit: (await $.session.usage()).context.window }
  const items = steps.map((step) => itemOf(step, sent))
  const edits = await prune($, e, items, { occasion: "full", model })
  return edits.length ? { messages: edited(e.messages, steps, sent, edits) } : next(e)
}

async function shape($: Json, e: Json, next: Json) {
  const [result, ...rest] = e.message.content
  const rows = await $.session.messages({ last: ROWS_OF_ONE_REPLY, agentId: e.agentId })
  const use = rows.flatMap((row: Json) => row.toolUses).findLast((use: Json) => use.tool_use_id === result.tool_use_id)
  if (!use) return next(e)
  const [edit] = await prune($, e, [{ role: "assistant", content: [useBlock(use), result] }], { occasion: "arrival" })
  return next(edit ? { ...e, message: { ...e.message, content: [{ ...result, content: edit.text }, ...rest] } } : e)
}

async function recall($: Json, e: Json) {
  const steps = stepsOf(await $.session.messages({ agentId: e.agentId }))
  const messages = steps.map((step) => itemOf(step, new Map()))
  const reply = await ask($, { type: "recall", session: await sessionOf($, e), query: String(e.query), messages })
  return { result: reply?.type === "text" ? reply.text : "Recall is not available now. Run the tool again." }
}

export function register(on: Json) {
  on("session.start", async ($: Json, e: Json, next: Json) => {
    if (/^\s*(1|true|yes|on)\s*$/i.test((await $.env.get("JEV_COMPACTION_DISABLED")) ?? "")) return next(e)
    const ready = await ask($)
    if (ready?.disabled) return next(e)
    on("session.compact", compact)
    on("tool.call", { tool: "mcp__jev-compaction__jev_recall" }, recall)
    if (ready?.shapes) on("session.append", { door: "tool-result" }, shape)
    await $.tool.register(RECALL)
    return next(e)
  })
}
