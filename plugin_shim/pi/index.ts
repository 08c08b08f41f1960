// jev-compaction for Pi: shows the worker each coming request, and stores its edits in Pi's session. It decides nothing.
import shared, { type Json, type Link } from "../jev-compaction.ts"
import {
  ACTIONS,
  type Changes,
  callsOf,
  changesFor,
  entriesFor,
  slim,
  stepsOf,
  storedSteps,
  withChanges,
} from "./steps.ts"

const { connect, isOn, neverThrowing, RECALL } = shared

const NAME = "jev-compaction"
const DEFAULT_RESERVE = 16_384
const COMMANDS = {
  status: "Show what was cut from this session, and why the last request was left alone",
  refresh: "Run a pruning pass at the next request",
  on: "Resume new cuts",
  off: "Stop new cuts everywhere; those already made stay",
  diagnostics: "Show the judge, the settings and recent warnings",
}

function tell(ctx: Json, text: string, level = "info") {
  if (ctx.hasUI) ctx.ui.notify(text, level === "warn" ? "warning" : "info")
  else console.error(text)
}

/** The user's copy and a project's may both be installed. Pi refuses two tools of one name. */
function isSecondCopy(pi: Json): boolean {
  const roll = { taken: false }
  pi.events.emit(NAME, roll)
  pi.events.on(NAME, (later: typeof roll) => (later.taken = true))
  return roll.taken
}

/** Pi's own count of the coming request, and its model with the size at which Pi summarises. */
function roomOf(pi: Json, ctx: Json, lastReply: Json) {
  const { tokens, contextWindow = 0 } = ctx.getContextUsage() ?? {}
  const { compaction } = pi.getSettings()
  const own = compaction?.modelOverrides?.[`${ctx.model?.provider}/${ctx.model?.id}`]
  const limit = contextWindow - (own?.reserveTokens ?? compaction?.reserveTokens ?? DEFAULT_RESERVE)
  // A virtual model only routes: the prices and the cache are those of the model that answered.
  const routed = ctx.model?.api === "pi-virtual"
  const real = routed ? ctx.modelRegistry.find(lastReply?.provider, lastReply?.model) : ctx.model
  const { provider, id, api, cost, compat } = real ?? {}
  const model = { provider, id, api, cost, limit, supportsMidConvoEffort: compat?.supportsMidConvoEffort }
  return { used: tokens, model }
}

export default function jevCompaction(pi: Json) {
  if (isOn("JEV_COMPACTION_DISABLED") || isSecondCopy(pi)) return
  let link: Link
  let unstored: Changes = new Map()
  const safely = neverThrowing((...entry) => link?.log(...entry))
  const on = (name: string, handler: (event: Json, ctx: Json) => unknown) => pi.on(name, safely(handler))

  async function pass(ctx: Json, projected: Json[], onlyIfFull = false): Promise<Changes> {
    const steps = stepsOf(projected)
    const room = roomOf(pi, ctx, steps.findLast(({ message }) => message.role === "assistant")?.message)
    if (ctx.signal?.aborted || (onlyIfFull && room.used <= room.model.limit)) return new Map()
    ctx.ui.setStatus(NAME, "jev: pruning…")
    const asked = link.prune(ctx.sessionManager.getSessionId(), steps.map(slim), room)
    const reply = await asked.finally(() => ctx.ui.setStatus(NAME, undefined))
    return changesFor(steps, reply.type === "edits" ? reply.edits : [])
  }

  on("session_start", (_, ctx) => {
    const hello = {
      host: "pi",
      actions: ACTIONS,
      directory: ctx.cwd,
      recall: pi.getActiveTools().includes(RECALL.name),
    }
    link = connect(hello, (level, text) => tell(ctx, `${NAME}: ${text}`, level))
  })

  on("session_shutdown", () => link.close())

  // Only the request after a prompt can see an expired cache, a new model or thinking that may be dropped.
  // No entry can be stored before it, so its cuts go into the request itself, and are stored when its turn ends.
  on("context_with_system", async (event, ctx) => {
    if (event.messages.findLast(({ role }: Json) => role !== "system")?.role === "toolResult") return
    unstored = await pass(ctx, ctx.sessionManager.buildSessionProjection().entries)
    if (unstored.size) return { messages: withChanges(event.messages, unstored) }
  })

  on("turn_end", (event) => {
    const entries = [...event.entries, ...entriesFor(unstored)]
    unstored = new Map()
    return { entries }
  })

  // A handler of its own, so that Pi shows it the history with the entries above applied.
  // With no results no request follows, and cuts can wait for the next prompt unless Pi is about to summarise.
  on("turn_end", async (event, ctx) => {
    const changes = await pass(ctx, event.context.contextEntries, !event.toolResults.length)
    return { entries: [...event.entries, ...entriesFor(changes)] }
  })

  pi.registerTool({
    name: RECALL.name,
    label: "Recall",
    description: RECALL.description,
    parameters: { type: "object", properties: { query: RECALL.query }, required: ["query"] },
    async execute(_id: string, { query }: Json, _signal: Json, _onUpdate: Json, { sessionManager }: Json) {
      const steps = storedSteps(sessionManager.getBranch())
      const { text, message, call } = await link.recall(sessionManager.getSessionId(), query, steps.map(slim))
      const original: Json[] = (steps[message] && callsOf(steps[message])[call].result?.message.content) ?? []
      return { content: [{ type: "text", text }, ...original.filter(({ type }) => type !== "text")], details: {} }
    },
  })

  for (const [name, description] of Object.entries(COMMANDS)) {
    async function handler(_: string, ctx: Json) {
      const reply = await link.ask({ type: "command", name, session: ctx.sessionManager.getSessionId() })
      tell(ctx, reply?.text ?? "The worker is not running. `jev-compaction doctor` says why.")
    }
    pi.registerCommand(`jev-${name}`, { description, handler })
  }
}
