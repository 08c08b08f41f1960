// The worker's process: finding it, starting it, and exchanging frames with it.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process"
import { existsSync } from "node:fs"
import { homedir } from "node:os"
import { delimiter, isAbsolute, join } from "node:path"
import { isOn, type Json, type Log, NAME } from "./basics.ts"

// `jev-compaction install` writes the worker's absolute path here.
const INSTALLED_WORKER = ""

const RELEASE = "0.3.0"
const PROTOCOL = 3
export const DEADLINE_MS = 4000
/** Until its first answer Python may still be compiling our modules, with a virus scanner reading each. */
const COLD_START_MS = 20_000
const PING_MS = 2000
const LONGEST_WAIT_MS = 120_000
const BYTES_PER_EXTRA_MS = 4000
const LONGEST_BACK_OFF_MS = 300_000
const LONGEST_FRAME = 64 * 2 ** 20
export const GARBLED = "wrote something that is not a frame"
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
export function superviseWorker(hello: Hello, log: Log, environment: Environment) {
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
