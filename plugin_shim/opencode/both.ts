// What both generations of opencode share.
import { type Json, within } from "../link/basics.ts"
import type { Link } from "../link/connect.ts"
import { MOST_SESSIONS } from "../link/memory.ts"

export const fromHost = (call: () => Promise<Json>, ms = 1000) => within(ms, call)

const REREAD_MS = 10_000

/**
 * Gives a session's record, with its title, parent and folder. It is read for each new prompt. Later in the turn it
 * is refreshed without waiting, because the host names a session only after its first request.
 */
export function sessionReader(read: (session: string) => Promise<Json>) {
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
export async function refuseIfHarmful(link: Link, session: string, tool: string, input: Json) {
  const refusal = await link.guard(session, tool, input)
  if (refusal) throw new Error(refusal)
}

/** Filters in place: the host goes on with its own array. */
export function leaveOut(items: Json[], gone: Set<Json>) {
  let kept = 0
  for (const item of items) if (!gone.has(item)) items[kept++] = item
  items.length = kept
}

export const isReasoning = (part: Json) => part.type === "reasoning"
export const isSigned = (metadata: Json) => Boolean(metadata) && Object.keys(metadata).length > 0
