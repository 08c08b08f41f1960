// jev-compaction for Pi: shows the worker each coming request, and stores its edits in Pi's session. It decides nothing.
import shared, { type Json, type Link } from "../jev-compaction.ts"
import { type Changes, changesFor, entriesFor, reinstate, uncut, withChanges } from "./changes.ts"
import { callsOf, originalSteps, type Projected, slim, stepsOf, storedSteps } from "./steps.ts"

const { connect, isOn, neverThrowing, originOf, RECALL } = shared

const NAME = "jev-compaction"
const COMMANDS = {
  status: "Show what was cut from this session, and why the last request was left alone",
  stats: "The same as /jev-status",
  cuts: "List this session's cuts, each with its id",
  cut: "Make a deep cut at the next request",
  show: "Show what the model sees in place of a cut result: /jev-show ID",
  restore: "Send an original again, from the next request: /jev-restore ID, or /jev-restore all",
  refresh: "Cut what can be cut at the next request",
  on: "Resume new cuts; /jev-on session undoes /jev-off session, and cuts at the next request",
  off: "Stop new cuts everywhere; /jev-off session sends this session uncut instead",
  diagnostics: "Show the judge, the settings and the last N events: /jev-diagnostics [N]",
  "diagnostics-clear": "Empty the event log",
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

/** The model, with Pi's settings for it. Only these fields leave the shim: the record can also hold a key. */
function modelOf(pi: Json, ctx: Json, projected: Projected[], contextWindow: number) {
  const entries = projected.map(({ sourceEntry }) => sourceEntry)
  const lastReply = entries.findLast(({ message }) => message?.role === "assistant")?.message
  const warming = entries.findLast(({ type, kind }) => type === "usage" && kind === "cache_warm")
  // A virtual model only routes: the prices and the cache are those of the model that answered.
  const routed = ctx.model?.api === "pi-virtual"
  const real = routed ? ctx.modelRegistry.find(lastReply?.provider, lastReply?.model) : ctx.model
  const { provider, id, api, cost, compat, maxTokens, promptCache } = real ?? {}
  return {
    ...{ provider, id, api, cost, maxTokens, promptCache, contextWindow },
    origin: originOf(real?.baseUrl),
    supportsMidConvoEffort: compat?.supportsMidConvoEffort,
    selected: `${ctx.model?.provider}/${ctx.model?.id}`,
    compaction: pi.getSettings().compaction,
    warmedAt: warming && Date.parse(warming.timestamp),
  }
}

export default function jevCompaction(pi: Json) {
  if (isOn("JEV_COMPACTION_DISABLED") || isSecondCopy(pi)) return
  let link: Link
  let unstored: Changes = new Map()
  const safely = neverThrowing((...entry) => link?.log(...entry))
  const on = (name: string, handler: (event: Json, ctx: Json) => unknown) => pi.on(name, safely(handler))

  const isOffered = () => pi.getActiveTools().includes(RECALL.name)
  /** The ids of removed calls that are not in the history to be restored, as happens after a summary. */
  const missing = new Set<string>()

  async function prune(ctx: Json, projected: Projected[], onlyIfFull = false): Promise<Changes> {
    if (ctx.signal?.aborted) return new Map()
    const [session, steps] = [ctx.sessionManager.getSessionId(), stepsOf(projected)]
    const { tokens, contextWindow } = ctx.getContextUsage() ?? {}
    const request = {
      used: tokens,
      model: modelOf(pi, ctx, projected, contextWindow),
      recall: isOffered(),
      title: pi.getSessionName(),
      only_if_full: onlyIfFull,
    }
    ctx.ui.setStatus(NAME, "jev: pruning…")
    const reply = await link.prune(session, steps.map(slim), request).finally(() => ctx.ui.setStatus(NAME, undefined))
    if (reply.type !== "edits") return new Map()
    const changes = changesFor(steps, reply.edits)
    for (const { id, message, call, reasoning } of reply.restores ?? []) {
      const result = steps[message] && callsOf(steps[message])[call].result
      if (result) changes.set(result.id, uncut(projected, result.id))
      else if (!missing.has(id)) await restoreRemoved(session, id, projected, changes, reasoning)
    }
    return changes
  }

  /** Only the worker can tell which call an id means, so it is shown the ones that are left out now. */
  async function restoreRemoved(
    session: string,
    id: string,
    projected: Projected[],
    changes: Changes,
    reasoning = false,
  ) {
    const hidden = new Set(projected.filter(({ messages }) => !messages.length).map((each) => each.sourceEntry.id))
    const removed = originalSteps(projected.map(({ sourceEntry }) => sourceEntry)).flatMap((step) =>
      callsOf(step).flatMap(({ call, result }) =>
        result && hidden.has(result.id) && !changes.get(result.id) ? [{ step, call, result }] : [],
      ),
    )
    const messages = removed.map(({ step, call, result }) =>
      slim({
        id: step.id,
        message: { ...step.message, content: [call] },
        results: [{ ...result, message: { ...result.message, content: uncut(projected, result.id) } }],
      }),
    )
    const reply = await link.ask({ type: "recall", session, query: id, messages })
    const found = removed[reply?.message]
    if (found) reinstate(projected, changes, found.step, found.result.id, reasoning)
    else if (reply?.type === "text") missing.add(id)
  }

  on("session_start", (_, ctx) => {
    const hello = { host: "pi", directory: ctx.cwd, recall: isOffered() }
    link = connect(hello, (level, text) => tell(ctx, `${NAME}: ${text}`, level))
  })

  on("session_shutdown", () => link.close())
  on("session_tree", () => missing.clear())

  on("tool_call", async ({ toolName, input }, ctx) => {
    const reason = await link.guard(ctx.sessionManager.getSessionId(), toolName, input)
    return reason && { block: true, reason }
  })

  // Only the request after a prompt can see an expired cache, a new model or thinking that may be dropped.
  // No entry can be stored before it, so its cuts go into the request itself, and are stored when its turn ends.
  on("context_with_system", async (event, ctx) => {
    if (event.messages.findLast(({ role }: Json) => role !== "system")?.role === "toolResult") return
    const { entries } = ctx.sessionManager.buildSessionProjection()
    unstored = await prune(ctx, entries)
    if (unstored.size) return { messages: withChanges(event.messages, entries, unstored) }
  })

  on("turn_end", (event) => {
    const entries = [...event.entries, ...entriesFor(unstored)]
    unstored = new Map()
    return { entries }
  })

  // A handler of its own, so that Pi shows it the history with the entries above applied.
  // With no results no request follows, and cuts can wait for the next prompt unless Pi is about to summarise.
  on("turn_end", async (event, ctx) => {
    const changes = await prune(ctx, event.context.contextEntries, !event.toolResults.length)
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
    async function handler(argument: string, ctx: Json) {
      const command = { type: "command", name: name === "stats" ? "status" : name, argument }
      const reply = await link.ask({ ...command, session: ctx.sessionManager.getSessionId() })
      tell(ctx, reply?.text ?? "The worker is not running. `jev-compaction doctor` says why.")
    }
    pi.registerCommand(`jev-${name}`, { description, handler })
  }
}
