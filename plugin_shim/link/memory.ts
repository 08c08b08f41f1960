// What the link remembers of each session, so that it can send only changes and can go on without the worker.
import { createHash } from "node:crypto"
import type { Edit, Json } from "./basics.ts"

export const MOST_SESSIONS = 1000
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

export function same(a: Json, b: Json): boolean {
  if (a === b) return true
  if (!a || !b || typeof a !== "object" || typeof b !== "object") return false
  if (Array.isArray(a)) return a.length === b.length && a.every((item, at) => same(item, b[at]))
  for (const key in a) if (!same(a[key], b[key])) return false
  for (const key in b) if (!(key in a)) return false
  return true
}

const fingerprint = (step: Json) => createHash("sha256").update(JSON.stringify(step)).digest("base64")

export function unknownSession(): Known {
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
export function trim(sessions: Map<string, Known>) {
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
export function lastEdits(known: Known, steps: Json[], trigger?: string): Edit[] {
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
