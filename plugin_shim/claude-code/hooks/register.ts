// jev-compaction for Claude Code: offers the worker's pruned history in place of a summary. It decides nothing.
// A plugin has no Node API here, so this cannot share the other shims' link to the worker.
import {
  asSent,
  edited,
  foldersOf,
  holdsMarker,
  itemOf,
  type Json,
  markersIn,
  mediaOfResults,
  plainResults,
  type Step,
  stepsOf,
  useBlock,
  usesOf,
} from "./steps.ts"

// `jev-compaction install` writes the worker's absolute path here.
const INSTALLED_WORKER = ""

const RELEASE = "0.3.0"
const PROTOCOL = 3
const DEADLINE_MS = 4000
/** Until its first answer Python may still be compiling our modules, with a virus scanner reading each. */
const COLD_START_MS = 20_000
const BYTES_PER_EXTRA_MS = 1000
// One send takes 4 MiB, and a character is up to three bytes.
const CHARS_A_SEND = 1_000_000
const ROWS_OF_ONE_REPLY = 100
const GUARD_REST_MS = 60_000
const MOST_FOLDERS = 20_000

const RECALL_TOOL = "mcp__jev-compaction__jev_recall"
const NO_RECALL = "Recall is not available now. Run the tool again only if it changes nothing."
const MARKER_REFUSED =
  "Not run: this call holds a [jev: ...] marker, which stands for text that was cut from this conversation. " +
  "Read the file again to get the real text, then repeat the call with it."
const FOR_SUMMARY = "End the summary by saying that the jev_recall tool can search all of the earlier history by words."
const COMMANDS = [
  { name: "jev-status", description: "Show what jev-compaction has saved in this session" },
  { name: "jev-cuts", description: "List the results that were cut from this session" },
  { name: "jev-cut", description: "Make a deep cut now" },
  { name: "jev-show", description: "Show what the model sees in place of a result", argumentHint: "ID" },
  { name: "jev-restore", description: "Bring a cut result back", argumentHint: "ID|all" },
  { name: "jev-on", description: "Resume new cuts" },
  { name: "jev-off", description: "Stop new cuts everywhere; those already made stay" },
]

const RECALL = {
  name: "jev_recall",
  description:
    "Returns earlier parts of this conversation that you no longer see, exactly as they were. It also searches all " +
    "that was cut, folded or summarised: results, inputs, and what you and the user said.",
  inputSchema: {
    type: "object",
    properties: {
      query: {
        type: "string",
        description:
          "The id in a [jev: ...] marker; or words to search for; or an id and words, for its matching lines.",
      },
    },
    required: ["query"],
  },
  isDeferred: false,
  isReadOnly: true,
  isConcurrencySafe: true,
}

// ---- The link to the worker

type Worker = { token: Json; frames: AsyncGenerator<Json>; lastId: number }

const warned = new Set<string>()
let isCold = true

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

/** Starts a worker, and gives the hello that it must be sent first. */
async function startWorker($: Json): Promise<[Worker, Json]> {
  const [{ version }, directory] = [await $.session.version(), await $.session.root()]
  // A project's own Python files must stay out of the worker.
  const env = { PYTHONPATH: "", PYTHONHOME: "", PYTHONSAFEPATH: "1" }
  const { token } = await $.process.open({ argv: [await workerPath($), "worker"], env })
  const hello = { type: "hello", protocol: PROTOCOL, host: "claude-code", version, directory }
  return [
    { token, frames: framesFrom($, token), lastId: 0 },
    { ...hello, release: RELEASE, installed: Boolean(INSTALLED_WORKER), recall: true },
  ]
}

/** The reply to the last frame. If there is none in time, the worker is stopped and this throws. */
async function exchange($: Json, worker: Worker, frames: Json[], isLast = false): Promise<Json> {
  const { token } = worker
  const text = frames.map((frame) => `${JSON.stringify({ id: ++worker.lastId, ...frame })}\n`).join("")
  let [reply, timer, late]: Json[] = []
  const patienceMs = isCold ? COLD_START_MS : DEADLINE_MS
  const close = () => $.process.close({ token }).catch(() => {})
  const allow = (ms: number) => {
    timer?.cancel()
    timer = $.clock.after(Math.ceil(ms + patienceMs + text.length / BYTES_PER_EXTRA_MS), () => (late = close()))
  }
  try {
    allow(0)
    await send($, token, text)
    // After the last question, reading on to the worker's exit lets it finish its notes for `status`.
    while (!reply || isLast) {
      const { done, value: frame } = await worker.frames.next()
      if (done) break
      if (frame.type === "log") log($, frame.stderr ? "debug" : frame.level, frame.text)
      else if (frame.type === "asking") allow(frame.ms)
      else if (frame.id === worker.lastId) {
        reply = frame
        if (isLast) await $.process.end({ token })
      }
    }
  } catch (error) {
    if (!reply && !late) throw error
  } finally {
    timer?.cancel()
    if (isLast || !reply) await close()
  }
  if (late || reply?.type === "edits") isCold = false
  if (!reply) throw new Error(late ? "it did not answer in time" : "it exited")
  return reply
}

function warnOfFailure($: Json, error: unknown) {
  const fix = "Install jev-compaction or set JEV_WORKER to its path; `jev-compaction doctor` checks it."
  log($, "warn", `The worker failed (${(error as Error).message}), so Claude Code summarises as usual. ${fix}`)
}

/** The reply to the last frame, or undefined after a warning. These questions are rare, so each gets a new worker. */
async function ask($: Json, ...frames: Json[]): Promise<Json> {
  try {
    const [worker, hello] = await startWorker($)
    return await exchange($, worker, [hello, ...frames], true)
  } catch (error) {
    warnOfFailure($, error)
  }
}

/** The write guard asks about every call that may write, so its worker is kept running. It takes one question at a time. */
const guarding: { worker?: Worker; turn: Promise<unknown>; restUntil: number } = {
  turn: Promise.resolve(),
  restUntil: 0,
}

async function askGuardNow($: Json, frame: Json): Promise<Json> {
  const running = guarding.worker
  try {
    if (running) return await exchange($, running, [frame])
    if (Date.now() < guarding.restUntil) return
    const [worker, hello] = await startWorker($)
    guarding.worker = worker
    return await exchange($, worker, [hello, frame])
  } catch (error) {
    guarding.worker = undefined
    // A worker that died while it was idle is replaced at once.
    if (running && !/in time/.test(String(error))) return askGuardNow($, frame)
    guarding.restUntil = Date.now() + GUARD_REST_MS
    warnOfFailure($, error)
  }
}

function askGuard($: Json, frame: Json): Promise<Json> {
  const reply = guarding.turn.then(() => askGuardNow($, frame))
  guarding.turn = reply.catch(() => {})
  return reply
}

// ---- The hooks

/** What the hooks learn in passing, and the host does not tell when it is asked. */
const seen = {
  title: "",
  /** The tools that need no guard. */
  unguarded: [RECALL_TOOL],
  /** The tools that need one only if `mayWrite` is found in their command. */
  shells: [] as string[],
  mayWrite: /^/,
  /** By agent: whether its list of tools has recall. The main conversation is "". */
  offers: new Map<string, boolean>(),
  /** By session: whether its history has markers. */
  hasCuts: new Map<string, boolean>(),
  /** By call id: the folder in which a command began. */
  folders: new Map<string, string>(),
}

async function sessionOf($: Json, { agentId }: Json): Promise<string> {
  return [await $.session.id(), agentId].filter(Boolean).join(":")
}

async function hasRecall($: Json, { agentId = "" }: Json): Promise<boolean> {
  return seen.offers.get(agentId) ?? (await $.tool.list()).some(({ name }: Json) => name === RECALL_TOOL)
}

/** The steps as the worker reads them. `request` is the history as the model gets it. */
async function itemsOf($: Json, steps: Step[], request: Json[] = []): Promise<Json[]> {
  const [sent, media] = [plainResults(request), mediaOfResults(request)]
  const folders = foldersOf(steps, await $.session.root(), seen.folders)
  return steps.map((step, at) => ({
    ...itemOf(step, sent),
    ...(step.rows[0].role === "user" && { fixed: !asSent(step.rows[0], steps, request) }),
    directory: folders[at],
    media: usesOf(step).flatMap((use) => media.get(use.tool_use_id) ?? []),
  }))
}

async function prune($: Json, e: Json, items: Json[], request: Json): Promise<Json> {
  const session = await sessionOf($, e)
  const history = { session, length: items.length, changed: [...items.entries()], recall: await hasRecall($, e) }
  const reply = await ask($, { type: "prune", ...request, ...history })
  if (reply?.edits?.length) seen.hasCuts.set(session, true)
  return { edits: [], restores: [], ...reply }
}

/** The session's title, parent and size, and its model with the host's real limit and the life of its cache. */
async function factsOf($: Json, { agentId }: Json) {
  const { context, promptCache } = await $.session.usage({ breakdown: "summary" })
  const agent = agentId && (await $.agent.list()).find(({ id }: Json) => id === agentId)
  const model = {
    id: await $.session.model(),
    context_limit: context.window,
    autoCompactThreshold: context.breakdown?.autoCompactThreshold,
    cacheTtl: agent ? agent.lastRequest?.cacheTtl : promptCache?.ttl,
  }
  if (!agentId) return { model, title: seen.title, used: context.tokens }
  return { model, title: agent?.description, parent: await sessionOf($, { agentId: agent?.parentId }) }
}

async function compact($: Json, e: Json, next: Json) {
  // A summary written ahead of time would be paid for, and most likely never used.
  if (e.trigger === "precompute") return { skip: "jev-compaction prunes when the context is full" }
  const steps = stepsOf(e.messages)
  const request = await $.session.messages({ as: "api", agentId: e.agentId })
  const items = await itemsOf($, steps, request)
  // A user who gives instructions wants a summary. The worker still has to store what that will drop.
  const trigger = e.trigger === "manual" && e.instructions ? "summary" : "full"
  const { edits, restores } = await prune($, e, items, { trigger, ...(await factsOf($, e)) })
  // A restore alone is enough for `/compact`, but it makes no room in a context that is full.
  const isEnough = restores.length ? e.trigger === "manual" || edits.some(({ text }: Json) => text) : edits.length
  if (isEnough && trigger === "full") return { messages: edited(e.messages, steps, request, [...edits, ...restores]) }
  if (!(await hasRecall($, e))) return next(e)
  return next({ ...e, instructions: [e.instructions, FOR_SUMMARY].filter(Boolean).join("\n") })
}

async function shape($: Json, e: Json, next: Json) {
  const [result, ...rest] = e.message.content
  const rows = await $.session.messages({ last: ROWS_OF_ONE_REPLY, agentId: e.agentId })
  const use = rows.flatMap((row: Json) => row.toolUses).findLast((use: Json) => use.tool_use_id === result.tool_use_id)
  if (!use) return next(e)
  const step = { role: "assistant", content: [useBlock(use), result] }
  const [edit] = (await prune($, e, [step], { trigger: "arrival" })).edits
  return next(edit ? { ...e, message: { ...e.message, content: [{ ...result, content: edit.text }, ...rest] } } : e)
}

async function recall($: Json, e: Json) {
  const steps = stepsOf(await $.session.messages({ agentId: e.agentId }))
  const messages = steps.map((step) => itemOf(step, new Map()))
  const reply = await ask($, { type: "recall", session: await sessionOf($, e), query: String(e.query), messages })
  return { result: reply?.type === "text" ? reply.text : NO_RECALL }
}

/** Why this call must not run, or undefined if it may. The history is read only for a call that writes. */
async function refusalOf($: Json, e: Json): Promise<string | undefined> {
  const { tool, tool_use_id, agentId, consent, ...input } = e
  const session = await sessionOf($, e)
  const rows = (): Promise<Json[]> => $.session.messages({ agentId })
  if (!seen.hasCuts.has(session)) seen.hasCuts.set(session, markersIn(await rows()).length > 0)
  if (!seen.hasCuts.get(session)) return
  const frame = { type: "guard", session, tool, input }
  let reply = await askGuard($, frame)
  if (reply?.type === "resend") {
    // The model has not yet seen what the other calls of this reply returned.
    const steps = stepsOf(await rows()).filter((step) => !usesOf(step).some((use) => use.tool_use_id === tool_use_id))
    reply = await askGuard($, { ...frame, messages: await itemsOf($, steps), recall: await hasRecall($, e) })
  }
  if (reply?.type === "text") return reply.text || undefined
  return JSON.stringify(input).includes("[jev: ") && holdsMarker(input, markersIn(await rows()))
    ? MARKER_REFUSED
    : undefined
}

async function guard($: Json, e: Json, next: Json) {
  if (seen.unguarded.includes(e.tool)) return next(e)
  if (seen.folders.size >= MOST_FOLDERS) seen.folders.clear()
  if (e.command && !e.agentId) seen.folders.set(e.tool_use_id, await $.session.cwd())
  if (seen.shells.includes(e.tool) && typeof e.command === "string" && !seen.mayWrite.test(e.command)) return next(e)
  const deny = await refusalOf($, e).catch(() => undefined)
  return deny ? { deny } : next(e)
}

/** The host asks only about the tools that an agent has, so one that is never asked about recall lacks it. */
async function noteOffer(_: Json, e: Json, next: Json) {
  const answer = await next(e)
  const agent = e.agentId ?? ""
  if (e.tool === RECALL_TOOL) seen.offers.set(agent, answer.isOffered)
  else if (!seen.offers.has(agent)) seen.offers.set(agent, false)
  return answer
}

function notePrompt(_: Json, e: Json, next: Json) {
  seen.title = e.session_title ?? seen.title
  seen.hasCuts.clear() // The user may have gone back to an earlier point.
  return next(e)
}

/** The URL of the proxy that this client's requests go through, if it is ours. */
async function proxyOf($: Json): Promise<string | undefined> {
  const url = await $.env.get("JEV_COMPACTION_PROXY")
  return url && url === (await $.env.get("ANTHROPIC_BASE_URL")) ? url : undefined
}

async function answerTo($: Json, { command, args }: Json): Promise<string | undefined> {
  const [session, proxy] = [await sessionOf($, {}), await proxyOf($)]
  if (proxy) {
    const headers = { authorization: `Bearer ${await $.env.get("JEV_COMPACTION_SECRET")}` }
    const body = JSON.stringify({
      hook_event_name: "UserPromptSubmit",
      session_id: session,
      prompt: `${command} ${args}`,
    })
    const response = await $.http.fetch(`${proxy}.jev/hook`, { method: "POST", headers, body })
    return JSON.parse(response.text).reason ?? `/${command} does not take that argument.`
  }
  return (await ask($, { type: "command", name: command.replace("jev-", ""), argument: args, session }))?.text
}

async function runCommand($: Json, e: Json) {
  const text = await answerTo($, e).catch(() => undefined)
  return { text: text ?? "jev-compaction gave no answer. `jev-compaction doctor` says why.", isTextDisplayOnly: true }
}

export function register(on: Json) {
  on("session.start", async ($: Json, e: Json, next: Json) => {
    if (/^\s*(1|true|yes|on)\s*$/i.test((await $.env.get("JEV_COMPACTION_DISABLED")) ?? "")) return next(e)
    // Behind our proxy, which has its own markers and recall, only the commands are the plugin's.
    const isBehindProxy = Boolean(await proxyOf($))
    const ready = isBehindProxy ? undefined : await ask($)
    if (ready?.disabled) return next(e)
    on(
      "command.run",
      { command: ["jev-status", "jev-cuts", "jev-cut", "jev-show", "jev-restore", "jev-on", "jev-off"] },
      runCommand,
    )
    for (const each of COMMANDS) await $.command.register(each)
    if (isBehindProxy) return next(e)
    seen.unguarded.push(...(ready?.unguarded ?? []))
    if (ready?.shells) Object.assign(seen, { shells: ready.shells, mayWrite: new RegExp(ready.may_write, "i") })
    on("session.compact", compact)
    on("tool.call", { tool: "mcp__jev-compaction__jev_recall" }, recall)
    on("tool.call", guard)
    on("tool.offer", { for: "list" }, noteOffer)
    on("classic.UserPromptSubmit", notePrompt)
    if (ready?.shapes) on("session.append", { door: "tool-result" }, shape)
    await $.tool.register(RECALL)
    return next(e)
  })
}
