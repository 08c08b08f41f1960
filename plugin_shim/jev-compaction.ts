// jev-compaction for opencode: moves messages to the worker and applies its edits. It decides nothing.
// This file is copied alone into a plugins folder, so it may import only `node:` modules.
// `make shim` writes it from the sources in link/ and opencode/. Change those, and not this.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process"
import { existsSync } from "node:fs"
import { homedir } from "node:os"
import { delimiter, isAbsolute, join } from "node:path"
import { createHash } from "node:crypto"

// What every shim needs: its types, and ways to call the host that can neither throw nor hang.

const NAME = "jev-compaction"

// biome-ignore lint/suspicious/noExplicitAny: the hosts' objects have no types that we may import
export type Json = any
export type Edit = { action: string; message: number; call?: number; text?: string }
export type Log = (level: "debug" | "info" | "warn", text: string, toast?: boolean) => unknown

/** The scheme, host and port of a URL. Its other parts may hold a key. */
const originOf = (url: Json) => (URL.canParse(url) ? new URL(url).origin : undefined)

const isOn = (name: string, environment = process.env) =>
  /^\s*(1|true|yes|on)\s*$/i.test(environment[name] ?? "")

/** Runs something of the host's that may throw or reject, where a failure must cost nothing. */
async function quietly<T>(action: () => T): Promise<Awaited<T> | undefined> {
  try {
    return await action()
  } catch {
    return undefined
  }
}

/** Gives a wrapper for the host's hooks. A hook that throws would fail the user's turn, so it warns once instead. */
function neverThrowing(log: Log) {
  let warned = false
  return (hook: (...input: Json[]) => Json) =>
    async (...input: Json[]) => {
      try {
        return await hook(...input)
      } catch (error) {
        const text = `The host's messages could not be pruned (${error}). Upgrade jev-compaction.`
        if (!warned) quietly(() => log("warn", text, true))
        warned = true
      }
    }
}

/** The answer, or undefined if it fails or keeps us waiting. */
async function within(ms: number, call: () => Promise<Json>): Promise<Json> {
  let timer: ReturnType<typeof setTimeout> | undefined
  const reply = await Promise.race([quietly(call), new Promise((resolve) => (timer = setTimeout(resolve, ms)))])
  clearTimeout(timer)
  return reply
}

// The worker's process: finding it, starting it, and exchanging frames with it.

// `jev-compaction install` writes the worker's absolute path here.
const INSTALLED_WORKER = ""

const RELEASE = "0.3.0"
const PROTOCOL = 3
const DEADLINE_MS = 4000
/** Until its first answer Python may still be compiling our modules, with a virus scanner reading each. */
const COLD_START_MS = 20_000
const PING_MS = 2000
const LONGEST_WAIT_MS = 120_000
const BYTES_PER_EXTRA_MS = 4000
const LONGEST_BACK_OFF_MS = 300_000
const LONGEST_FRAME = 64 * 2 ** 20
const GARBLED = "wrote something that is not a frame"
const LATE = "did not answer in time"
const SLOW_SESSION = "A session took too long to read, so its request went out with no new cuts."

export type Hello = {
  host: string
  version?: string
  directory?: string
  recall?: boolean
  settings?: Json
}
type Environment = typeof process.env

function workerPath(environment: Environment): string {
  const name = process.platform === "win32" ? `${NAME}.exe` : NAME
  // Relative entries are skipped: they would let a cloned project supply the worker.
  const folders = [
    ...(environment.PATH ?? environment.Path ?? "").split(delimiter),
    join(homedir(), ".local", "bin"),
  ].filter(isAbsolute)
  const found = [INSTALLED_WORKER, ...folders.map((folder) => join(folder, name))].find((path) => existsSync(path))
  return environment.JEV_WORKER?.trim() || found || join(homedir(), ".local", "bin", name)
}

/** Starts the worker when it is needed, and exchanges frames with it. */
function superviseWorker(hello: Hello, log: Log, environment: Environment) {
  const waiting = new Map<number, { settle: (frame?: Json) => void; allow: (ms: number) => void }>()
  const warnings = new Set<string>()
  let worker: { child: ChildProcessWithoutNullStreams; ready: Promise<Json> } | undefined
  let [lastId, failures, retryAt, warned] = [0, 0, 0, false]
  let usualPatienceMs = COLD_START_MS
  let [closed, disabled] = [isOn("JEV_COMPACTION_DISABLED", environment), false]

  function stop(problem?: string) {
    if (problem) worker?.child.kill("SIGKILL")
    worker?.child.stdin.end()
    worker = undefined
    for (const { settle } of [...waiting.values()]) settle()
    if (!problem) return
    retryAt = performance.now() + (failures++ && Math.min(1000 * 2 ** failures, LONGEST_BACK_OFF_MS))
    const fix = "Install jev-compaction or set JEV_WORKER to its path; `jev-compaction doctor` checks it."
    if (!warned) log("warn", `The worker ${problem}. Requests go on with no new cuts. ${fix}`, true)
    warned = true
  }

  /** A restarted worker does not know what the last one has said. */
  function warnOnce(text: string) {
    if (!warnings.has(text)) log("warn", text, true)
    warnings.add(text)
  }

  function receive(line: string) {
    const frame = JSON.parse(line)
    if (frame.type === "log" && frame.stderr) console.error(frame.text)
    else if (frame.type === "log" && frame.level === "warn") warnOnce(frame.text)
    else if (frame.type === "log") log(frame.level, frame.text, frame.toast)
    else if (frame.type === "asking") waiting.get(frame.id)?.allow(frame.ms + DEADLINE_MS / 2)
    else waiting.get(frame.id)?.settle(frame)
  }

  function start() {
    // A project's own Python files and environment must stay out of the worker.
    const { PYTHONPATH, PYTHONHOME, VIRTUAL_ENV, ...env } = environment
    const path = workerPath(environment)
    const options = { env: { ...env, PYTHONSAFEPATH: "1" }, windowsHide: true }
    // Node runs a batch file only through a shell.
    const isBatch = process.platform === "win32" && /\.(cmd|bat)$/i.test(path)
    const child = isBatch ? spawn(`"${path}" worker`, { ...options, shell: true }) : spawn(path, ["worker"], options)
    const fail = (problem: string) => worker?.child === child && stop(problem)
    let [lastWords, unfinished] = ["", ""]
    child.on("error", (error: Json) => fail(`cannot be started at ${path} (${error.code})`))
    child.on("close", (code, signal) =>
      fail(`exited (${signal ?? code}) ${lastWords.trim().split("\n").at(-1)}`.trim()),
    )
    child.stdin.on("error", () => {})
    child.stderr.on("data", (chunk) => (lastWords = String(chunk.subarray(-300))))
    // Not `readline`: it buffers without limit, and also breaks at U+2028, which JSON leaves unescaped.
    child.stdout.setEncoding("utf8").on("data", (chunk: string) => {
      if (worker?.child !== child) return
      const lines = chunk.split("\n")
      lines[0] = unfinished + lines[0]
      unfinished = lines.pop() as string
      try {
        lines.forEach(receive)
      } catch {
        fail(GARBLED)
      }
      if (unfinished.length > LONGEST_FRAME) fail(GARBLED)
    })
    // An idle worker must not keep the host alive. It exits when its stdin closes.
    for (const handle of [child, child.stdin, child.stdout, child.stderr] as Json[]) handle.unref?.()
    const own = { protocol: PROTOCOL, release: RELEASE, installed: Boolean(INSTALLED_WORKER) }
    worker = { child, ready: exchange(child, { type: "hello", ...own, ...hello }) }
  }

  /** The reply, with the length of the line that asked for it as `asked`. */
  function exchange(child: ChildProcessWithoutNullStreams, frame: Json, patienceMs = usualPatienceMs): Promise<Json> {
    const id = ++lastId
    const [queued, line] = [child.stdin.writableLength, JSON.stringify({ id, ...frame })]
    const { length } = line
    child.stdin.write(line)
    child.stdin.write("\n")
    return new Promise((resolve) => {
      let timer: ReturnType<typeof setTimeout>
      const allow = (ms: number) => {
        clearTimeout(timer)
        timer = setTimeout(overdue, ms)
      }
      const settle = (reply?: Json) => {
        clearTimeout(timer)
        waiting.delete(id)
        if (reply?.type === "edits") usualPatienceMs = DEADLINE_MS
        resolve(reply && Object.assign(reply, { asked: length }))
      }
      // One slow session must not cost the others their worker. If it still answers, only this frame is given up.
      const overdue = async () => {
        usualPatienceMs = DEADLINE_MS
        if (frame.type === "hello" || frame.type === "ping") return stop(LATE)
        resolve(undefined)
        timer = setTimeout(() => stop(LATE), LONGEST_WAIT_MS).unref()
        const isAlive = await exchange(child, { type: "ping" }, PING_MS)
        if (isAlive && frame.type === "prune") warnOnce(SLOW_SESSION)
      }
      waiting.set(id, { settle, allow })
      // A frame also waits for whatever is still in the pipe before it.
      allow(patienceMs + (queued + length) / BYTES_PER_EXTRA_MS)
    })
  }

  /** The worker's `ready` frame, after starting one if it is due. */
  async function ready(): Promise<Json> {
    if (!worker && !closed && !disabled && performance.now() >= retryAt) {
      try {
        start()
      } catch (error) {
        stop(`cannot be started (${error})`)
      }
    }
    const asked = worker
    const frame = await asked?.ready
    if (frame?.disabled && worker === asked) {
      disabled = true
      stop()
    }
    return frame?.type === "ready" && !closed && !frame.disabled ? frame : undefined
  }

  /** The reply, or undefined if there is none in time. */
  async function ask(frame: Json): Promise<Json> {
    return (await ready()) && worker ? exchange(worker.child, frame) : undefined
  }

  /** Replaces the settings that the host keeps for us, in this worker and in any later one. */
  async function configure(settings: Json): Promise<Json> {
    hello = { ...hello, settings }
    if (worker) worker.ready = exchange(worker.child, { type: "settings", settings })
    disabled = false
    return ready()
  }

  function close() {
    closed = true
    stop()
  }

  return { ready, ask, configure, close, stop, succeeded: () => (failures = 0) }
}

// What the link remembers of each session, so that it can send only changes and can go on without the worker.

const MOST_SESSIONS = 1000
const MOST_CHARS_KEPT = 32 * 2 ** 20
const IDLE_MS = 3_600_000

/** What the link remembers of one session. */
export type Known = {
  /** The id of the last `prune` that was answered, and the steps that it described. It is 0 once they have shrunk. */
  base: number
  steps: Json[]
  /** The size of what is kept, as JSON, roughly. */
  chars: number
  usedAt: number
  edits: Edit[]
  pinned: number
  /** The last request, whether or not it was answered. */
  latest: { steps: Json[]; directory?: string; recall?: boolean }
  turn: Promise<unknown>
}

function same(a: Json, b: Json): boolean {
  if (a === b) return true
  if (!a || !b || typeof a !== "object" || typeof b !== "object") return false
  if (Array.isArray(a)) return a.length === b.length && a.every((item, at) => same(item, b[at]))
  for (const key in a) if (!same(a[key], b[key])) return false
  for (const key in b) if (!(key in a)) return false
  return true
}

const fingerprint = (step: Json) => createHash("sha256").update(JSON.stringify(step)).digest("base64")

function unknownSession(): Known {
  return {
    base: 0,
    steps: [],
    chars: 0,
    usedAt: 0,
    edits: [],
    pinned: 0,
    latest: { steps: [] },
    turn: Promise.resolve(),
  }
}

/** Keeps only what `lastEdits` needs: the edits, and a fingerprint of each edited step. */
function shrink(known: Known) {
  if (!known.base) return
  const prints: string[] = []
  for (const { message } of known.edits) prints[message] ??= fingerprint(known.steps[message])
  Object.assign(known, { base: 0, chars: JSON.stringify(known.edits).length, steps: prints, latest: { steps: [] } })
}

/** Beyond the budget, the least recently used sessions shrink. Beyond it again, the shrunken ones are forgotten. */
function trim(sessions: Map<string, Known>) {
  // The largest does not count, so that a long session and its subagents do not push each other out.
  let largest: Known | undefined
  for (const known of sessions.values()) if (known.base && known.chars > (largest?.chars ?? 0)) largest = known
  let [whole, shrunken] = [0, 0]
  const longAgo = performance.now() - IDLE_MS
  for (const [name, known] of [...sessions].reverse()) {
    if (!known.base) shrunken += Math.max(known.chars, MOST_CHARS_KEPT / MOST_SESSIONS)
    else if (known !== largest) whole += known.chars
    const isOver = whole > MOST_CHARS_KEPT && known !== largest
    if (!known.base && shrunken > MOST_CHARS_KEPT) sessions.delete(name)
    else if (known.base && (isOver || known.usedAt < longAgo)) known.turn = known.turn.then(() => shrink(known))
  }
}

/** With no answer, the last edits keep the cache whole, wherever their message is unchanged and is not pinned. */
function lastEdits(known: Known, steps: Json[], trigger?: string): Edit[] {
  const unpinned = trigger === "summary" ? steps.length : steps.length - known.pinned
  const isUnchanged = (step: Json, before: Json) =>
    step && (typeof before === "string" ? fingerprint(step) === before : same(step, before))
  const holds = ({ action, message }: Edit) =>
    isUnchanged(steps[message], known.steps[message]) && (message < unpinned || !/truncate|remove/.test(action))
  const lapsed = new Set(known.edits.filter((edit) => !holds(edit)).map((edit) => edit.message))
  // A fold's record tells of other steps, so it must not outlast a change to one of them, nor they the record.
  const isRecord = ({ text }: Edit) => Boolean(text?.includes("later call(s) are folded"))
  const folds = known.edits.filter((edit) => isRecord(edit) || /drop_message|remove/.test(edit.action))
  if (folds.some(isRecord) && folds.some((edit) => lapsed.has(edit.message)))
    for (const { message } of folds) lapsed.add(message)
  return known.edits.filter((edit) => !lapsed.has(edit.message))
}

// The link to the worker. The shims of Pi and DeepSeek Harness use it too, through the default export.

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
function connect(hello: Hello, report: Log, environment = process.env) {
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

const RECALL = {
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

// What both generations of opencode share.

const fromHost = (call: () => Promise<Json>, ms = 1000) => within(ms, call)

const REREAD_MS = 10_000

/**
 * Gives a session's record, with its title, parent and folder. It is read for each new prompt. Later in the turn it
 * is refreshed without waiting, because the host names a session only after its first request.
 */
function sessionReader(read: (session: string) => Promise<Json>) {
  const known = new Map<string, { prompt: string; readAt: number; record?: Json }>()
  return async (session: string, prompt: string): Promise<Json> => {
    const last = known.get(session)
    if (last && last.prompt === prompt && performance.now() < last.readAt + REREAD_MS) return last.record ?? {}
    if (known.size >= MOST_SESSIONS) known.clear()
    const entry = { prompt, readAt: performance.now(), record: last?.record }
    known.set(session, entry)
    const reading = fromHost(() => read(session)).then((record) => (entry.record = record ?? entry.record))
    if (!last || last.prompt !== prompt) await reading
    return entry.record ?? {}
  }
}

/** Both generations take an error thrown before a call as that call's result, and go on with the turn. */
async function refuseIfHarmful(link: Link, session: string, tool: string, input: Json) {
  const refusal = await link.guard(session, tool, input)
  if (refusal) throw new Error(refusal)
}

/** Filters in place: the host goes on with its own array. */
function leaveOut(items: Json[], gone: Set<Json>) {
  let kept = 0
  for (const item of items) if (!gone.has(item)) items[kept++] = item
  items.length = kept
}

const isReasoning = (part: Json) => part.type === "reasoning"
const isSigned = (metadata: Json) => Boolean(metadata) && Object.keys(metadata).length > 0

// opencode 1.x.

const FIRST_WITH_TOOLS = "1.15.13"

const atLeast = (version: string, least: string) => version.localeCompare(least, "en", { numeric: true }) >= 0

/** A message without the bulk that the model never sees. */
function slim({ info, parts }: Json) {
  const { role, providerID, modelID } = info
  const tokens = info.summary === true ? undefined : info.tokens // a summary reports the history that it replaced
  return {
    info: { role, providerID, modelID, tokens, time: { created: info.time?.created }, path: { cwd: info.path?.cwd } },
    parts: parts.map(slimPart),
  }
}

const flag = (value: Json) => (value ? true : undefined)
const sizeOf = ({ mime, url }: Json) => ({ mime, size: url?.length })

function slimPart(part: Json) {
  const { type, text, ignored, synthetic, filename, tool, state, metadata } = part
  const signed = isSigned(metadata)
  if (type === "file") return { type, filename, metadata: signed, ...sizeOf(part) }
  if (type !== "tool") return { type, text, ignored: flag(ignored), synthetic: flag(synthetic), metadata: signed }
  const { status, input, output, error, attachments, time, metadata: extra } = state
  const { exit, interrupted, loaded } = extra ?? {}
  return {
    type,
    tool,
    metadata: signed,
    state: {
      status,
      input,
      output,
      error,
      attachments: attachments?.map(sizeOf),
      time: { start: time?.start, compacted: time?.compacted },
      metadata: { exit, interrupted, loaded: loaded?.length, output: interrupted ? extra.output : undefined },
    },
  }
}

const callsOf = (message: Json): Json[] => message.parts.filter((part: Json) => part.type === "tool")

function withResult({ attachments, ...state }: Json, text: string) {
  if (state.status === "completed") return { ...state, output: text }
  const sendsOutput = state.metadata?.interrupted && typeof state.metadata.output === "string"
  return sendsOutput ? { ...state, metadata: { ...state.metadata, output: text } } : { ...state, error: text }
}

function applyEdits(messages: Json[], edits: Edit[]) {
  const gone = new Set<Json>()
  for (const { action, message: at, call = 0, text } of edits) {
    const message = messages[at]
    if (action === "drop_message") gone.add(message)
    else if (action === "remove") gone.add(callsOf(message)[call])
    else if (action === "drop_reasoning") for (const each of message.parts.filter(isReasoning)) gone.add(each)
    else if (typeof text === "string") {
      const part = callsOf(message)[call]
      part.state = withResult(part.state, text)
    }
  }
  if (!gone.size) return
  for (const { message } of edits) if (!gone.has(messages[message])) leaveOut(messages[message].parts, gone)
  leaveOut(messages, gone)
}

/** `explore` is denied every tool that it does not name. The last match wins, so ours goes before the user's rules. */
function allowRecall(config: Json) {
  const rules = config.permission ?? {}
  if (typeof rules === "object" && !(RECALL.name in rules)) config.permission = { [RECALL.name]: "allow", ...rules }
}

function matches(pattern: string, name: string): boolean {
  const source = pattern
    .replace(/[.+^${}()|[\]\\]/g, "\\$&")
    .replaceAll("*", ".*")
    .replaceAll("?", ".")
  return new RegExp(`^${source}$`).test(name)
}

/** The host has no list of an agent's tools, so this follows its rule: the last permission that matches decides. */
function offersRecall(prompt: Json, rules: Json[]): boolean {
  const rule = rules.findLast(({ permission }) => matches(permission, RECALL.name))
  return prompt.tools?.[RECALL.name] !== false && !(rule?.pattern === "*" && rule.action === "deny")
}

async function server({ client, directory }: Json) {
  if (isOn("JEV_COMPACTION_DISABLED")) return {}
  const version = String((await fromHost(() => client._client.get({ url: "/global/health" })))?.data?.version ?? "")
  const hasRecall = /^\d/.test(version) && atLeast(version, FIRST_WITH_TOOLS)
  const hello = { host: "opencode", version, directory, recall: hasRecall }
  const link = connect(hello, (level, message, toast) => {
    const variant = level === "warn" ? "warning" : "info"
    if (toast) quietly(() => client.tui.showToast({ body: { title: NAME, message, variant } }))
    // The host hides its own debug level by default, and the user has asked for these lines.
    const body = { service: NAME, level: level === "warn" ? level : "info", message: `${NAME}: ${message}` }
    return client.app.log({ body })
  })
  const summarising = new Set<string>()
  const done = new WeakMap<Json[], Json>()
  const models = new Map<string, Json>()

  const sessionOf = sessionReader(async (id) => {
    const [session, agents] = await Promise.all([client.session.get({ path: { id } }), client.app.agents()])
    const rules = new Map(agents.data?.map(({ name, permission }: Json) => [name, permission]))
    return { ...session.data, rules }
  })

  /** Only these fields leave the shim: the host's records also hold the provider's key. */
  async function modelOf({ providerID, modelID }: Json = {}) {
    const id = providerID ? `${providerID}/${modelID}` : ""
    if (models.has(id)) return models.get(id)
    const [listed, config] = await Promise.all([
      fromHost(() => client.config.providers()),
      fromHost(() => client.config.get()),
    ])
    const providers = listed?.data?.providers
    const provider = providers?.find((each: Json) => each.id === providerID)
    const { cost, limit, api } = provider?.models?.[modelID] ?? {}
    const origin = originOf(provider?.options?.baseURL ?? api?.url)
    const { auto, reserved } = config?.data?.compaction ?? {}
    const model = { id, apiID: api?.id, cost, limit, sdk: api?.npm, origin, version, compaction: { auto, reserved } }
    if (providers) models.set(id, model)
    return model
  }

  async function transform(_: Json, { messages }: Json) {
    const session = messages.at(-1)?.info.sessionID
    if (!session || done.get(messages) === messages.at(-1)) return
    const trigger = summarising.delete(session) ? "summary" : "request"
    const prompt = messages.findLast(({ info }: Json) => info.role === "user")?.info ?? {}
    const model = await modelOf(prompt.model)
    const { title, parentID: parent, rules, permission } = await sessionOf(session, prompt.id)
    const recall =
      hasRecall && offersRecall(prompt, [rules?.get(prompt.agent), permission].filter(Array.isArray).flat())
    const { edits } = await link.prune(session, messages.map(slim), { trigger, model, recall, title, parent })
    applyEdits(messages, edits)
    done.set(messages, messages.at(-1))
  }

  async function recall({ query }: Json, { sessionID }: Json) {
    const stored = (await fromHost(() => client.session.messages({ path: { id: sessionID } }), DEADLINE_MS))?.data ?? []
    const { text, message, call } = await link.recall(sessionID, query, stored.map(slim))
    const attachments = stored[message] && callsOf(stored[message])[call].state.attachments
    return attachments?.length ? { output: text, attachments } : text
  }

  return {
    "experimental.chat.messages.transform": neverThrowing(link.log)(transform),
    "experimental.session.compacting": async (input: Json, output: Json) => {
      summarising.add(input?.sessionID)
      if (hasRecall) output?.context?.push(RECALL.forSummary)
    },
    "tool.execute.before": (call: Json, given: Json) => refuseIfHarmful(link, call?.sessionID, call?.tool, given?.args),
    event: async ({ event }: Json) => {
      if (event?.type === "session.deleted") await quietly(() => link.forget(event.properties.info.id))
    },
    dispose: async () => link.close(),
    ...(hasRecall && {
      config: async (config: Json) => allowRecall(config),
      tool: { [RECALL.name]: { description: RECALL.description, args: { query: RECALL.query }, execute: recall } },
    }),
  }
}

// opencode 2.x.

const MOST_FACTS = 20_000
const AFTER_SUMMARY = "The jev_recall tool can search all of the earlier history by words."
const EVENTS = ["session.step.started", "session.step.ended", "session.deleted"]

/** A message with the answer to each of its calls. The host sends those in messages of their own. */
type Step = { message: Json; answers: Map<Json, Json> }

const isCall = (part: Json) => part.type === "tool-call" && !part.providerExecuted
const isFile = (item: Json) => item.type === "file"

/** The host's own notes are passed over: in mid-turn they would look like a new prompt. */
function stepsOf(messages: Json[], facts: Map<string, Json>): Step[] {
  const steps: Step[] = []
  for (const message of messages) {
    const isNote = message.role === "system" || facts.get(message.id)?.type === "synthetic"
    if (message.role === "tool") for (const answer of message.content) pair(steps[steps.length - 1], answer)
    else if (!isNote) steps.push({ message, answers: new Map() })
  }
  return steps
}

/** Some providers give every call the same id, so the first that is unanswered is meant. */
function pair({ message, answers }: Step, answer: Json) {
  const call = message.content.find((part: Json) => isCall(part) && part.id === answer.id && !answers.has(part))
  answers.set(call, answer)
}

/** A step in the form that the host stores and exports, without the bytes of its files. */
function slimStep(step: Step, { type, created, model, tokens }: Json = {}) {
  const content = step.message.content.map((part: Json) => {
    const { type, text, name, input } = part
    const native = isSigned(part.providerMetadata)
    const file = part.media?.source
    if (!isCall(part)) return { type, text, native, mime: file?.mediaType, size: file?.data?.length }
    return { type: "tool", name, native, state: { input, ...slimResult(step.answers.get(part)?.result) } }
  })
  const { role } = step.message
  return { type: role === "user" ? (type ?? role) : role, time: { created }, model, tokens, content }
}

function slimResult({ type, value }: Json = {}) {
  const slimmed = (items: Json[] = []) =>
    items.map(({ type, text, mime, uri }) => ({ type, text, mime, size: uri?.length }))
  if (!type) return { status: "running" }
  if (type === "content") return { status: "completed", content: slimmed(value) }
  if (value?.error) return { status: "error", error: { message: value.error.message }, content: slimmed(value.content) }
  const text = typeof value === "string" ? value : JSON.stringify(value)
  return { status: type === "error" ? type : "completed", content: [{ type: "text", text }] }
}

function applyStepEdits(messages: Json[], steps: Step[], edits: Edit[]) {
  const gone = new Set<Json>()
  for (const { action, message: at, call: place = 0, text } of edits) {
    const { message, answers } = steps[at]
    const call = message.content.filter(isCall)[place]
    const answer = answers.get(call)
    if (action === "drop_message") for (const part of [...message.content, ...answers.values()]) gone.add(part)
    else if (action === "remove") gone.add(call).add(answer)
    else if (action === "drop_reasoning") for (const part of message.content.filter(isReasoning)) gone.add(part)
    else if (typeof text === "string")
      answer.result = { type: answer.result.type === "error" ? "error" : "text", value: text }
  }
  if (!gone.size) return
  for (const message of messages.filter(({ content }) => content.length)) {
    leaveOut(message.content, gone)
    if (!message.content.length) gone.add(message)
  }
  leaveOut(messages, gone)
}

async function setup(ctx: Json) {
  // opencode 1.19 calls this too, with no sessions to hook.
  if (!ctx.session?.hook || isOn("JEV_COMPACTION_DISABLED")) return
  const [version, directory] = [ctx.app?.version, ctx.location?.directory]
  const hello = { host: "opencode2", version, directory, recall: true }
  const link = connect(hello, (_, text) => console.error(`${NAME}: ${text}`))
  // What the hook's messages lack, by their id: type, time, model and usage.
  const facts = new Map<string, Json>()
  const models = new Map<string, Json>()
  /** When each session's cache was last renewed by a request that is not part of the conversation. */
  const warmed = new Map<string, number>()
  const sessionOf = sessionReader((sessionID) => ctx.session.get({ sessionID }))
  const storedMessages = async (sessionID: string): Promise<Json[]> =>
    (await fromHost(() => ctx.session.context({ sessionID }), DEADLINE_MS)) ?? []

  /** Only these fields leave the shim: the host's record also holds the provider's key. */
  async function modelOf({ providerID, id: name }: Json) {
    const id = `${providerID}/${name}`
    if (models.has(id)) return models.get(id)
    const listed = (await fromHost(() => ctx.model.list()))?.data
    const record = listed?.find((each: Json) => each.providerID === providerID && each.id === name) ?? {}
    const { modelID: apiID, cost, limit, package: sdk, settings } = record
    const origin = originOf(settings?.baseURL)
    const model = { id, apiID, cost, limit, sdk, origin, version, directory, cacheTtl: settings?.cache?.ttl }
    if (listed) models.set(id, model)
    return model
  }

  async function follow() {
    const begun = new Map<string, Json>()
    for await (const { type, data } of ctx.event.subscribe({ types: EVENTS })) {
      const { sessionID, assistantMessageID, started, model, tokens } = data
      if (type === "session.deleted") link.forget(sessionID)
      else if (type === "session.step.started") begun.set(sessionID, { created: started, model })
      else if (type === "session.step.ended" && begun.has(sessionID)) {
        facts.set(assistantMessageID, { ...begun.get(sessionID), tokens })
        begun.delete(sessionID)
      }
    }
  }

  /** Reading the stored session is slow, so it is done only for what the events have not told. */
  async function learnFacts(sessionID: string, messages: Json[]) {
    if (messages.every(({ id }) => !id || facts.has(id))) return
    if (facts.size > MOST_FACTS) facts.clear()
    for (const { id, type, time, model, tokens } of await storedMessages(sessionID))
      facts.set(id, { type, created: time?.created, model, tokens })
  }

  /** `history` is `messages`, or all of them but the last. */
  async function transform({ sessionID, model, messages, tools }: Json, trigger: string, history = messages) {
    await learnFacts(sessionID, history)
    const steps = stepsOf(history, facts)
    const slimmed = steps.map((step) => slimStep(step, facts.get(step.message.id)))
    const prompt = steps.findLast(({ message }) => message.role === "user")?.message.id
    const { title, parentID: parent } = await sessionOf(sessionID, prompt)
    const record = { ...(await modelOf(model)), warmedAt: warmed.get(sessionID) }
    if (trigger === "request") warmed.delete(sessionID)
    const recall = tools && RECALL.name in tools
    const { edits } = await link.prune(sessionID, slimmed, { trigger, model: record, recall, title, parent })
    applyStepEdits(messages, steps, edits)
    // A note for the summariser is lost when the host shortens its request, so the summary itself gets ours.
    const summary = history.find(({ id, role }: Json) => role === "user" && facts.get(id)?.type === "compaction")
    if (recall) summary?.content.push({ type: "text", text: AFTER_SUMMARY })
  }

  /** Keeping the cache warm, and `/btw`, add one prompt to the history. With our cuts, they find the same cache. */
  async function transformAside(event: Json) {
    await transform(event, "summary", event.messages.slice(0, -1))
    if (warmed.size >= MOST_SESSIONS) warmed.clear()
    warmed.set(event.sessionID, Date.now())
  }

  async function recall({ query }: Json, { sessionID }: Json) {
    const stored = (await storedMessages(sessionID)).filter(({ type }) => type === "assistant")
    const { text, message, call } = await link.recall(sessionID, query, stored)
    const calls = stored[message]?.content.filter((part: Json) => part.type === "tool" && !part.executed)
    return { content: [{ type: "text", text }, ...(calls?.[call].state.content?.filter(isFile) ?? [])] }
  }

  const safely = neverThrowing(link.log)
  const hook = safely(transform)
  await ctx.session.hook("context", (event: Json) => hook(event, "request"))
  await ctx.session.hook("compaction", (event: Json) => hook(event, "summary"))
  await ctx.session.hook("generate", safely(transformAside))
  await ctx.tool.hook("execute.before", (call: Json) => refuseIfHarmful(link, call?.sessionID, call?.tool, call?.input))
  const { name, description, query } = RECALL
  const input = { type: "object", properties: { query }, required: ["query"] }
  await ctx.tool.transform((tools: Json) =>
    tools.add({ name, description, input, options: { codemode: false }, execute: recall }),
  )
  // The user's own rules are added after this one, and the last match wins.
  const allow = (agent: Json) => agent.permissions.push({ action: name, resource: "*", effect: "allow" })
  await ctx.agent.transform((agents: Json) => agents.get("explore") && agents.update("explore", allow))
  quietly(follow)
  return link.close
}

// What the hosts load.

// opencode 1.3 calls every export in name order, and stops at the default one: this name sorts first.
export const JevCompaction = server
export default { id: NAME, server, setup, connect, isOn, neverThrowing, originOf, RECALL }
