// jev-compaction for DeepSeek Harness: shows the worker each coming request, and stores its edits in the session's log.
import shared, { type Json, type Link, type Log } from "../jev-compaction.ts"
import { ACTIONS, slim, storedSteps, storeEdits, surfaceSteps } from "./steps.ts"

const { connect, isOn, neverThrowing, RECALL } = shared

export const name = "jev-compaction"
export const inject = ["tokenMeter", "tools"]

/** The host's own count of the coming request, and what it goes by when it decides to summarise. */
function roomOf(ctx: Json, agent: Json) {
  const { provider, model, contextWindow } = agent.session.requestContext() ?? {}
  const config = agent.ctx.get("compaction")?.config
  const own = config?.modelPolicies?.find((each: Json) => each.provider === provider && each.model === model)
  const { thresholdRatio, headroomTokens } = { ...config, ...own }
  const maxTokens = agent.session.requestHeader()?.config.maxTokens
  return {
    used: ctx.tokenMeter.measure(agent.session).totalTokens,
    model: { provider, model, contextWindow, maxTokens, thresholdRatio, headroomTokens },
  }
}

export function apply(ctx: Json) {
  if (isOn("JEV_COMPACTION_DISABLED")) return
  const links = new Map<string, Link>()
  ctx.effect(() => () => {
    for (const link of links.values()) link.close()
  })

  // The host's logger prints nowhere by default, and these lines are for the user.
  const log: Log = (_, text) => console.error(`${name}: ${text}`)

  /** One host serves many projects, and `off --project` is a worker's to know. */
  function linkOf(session: Json): Link {
    const directory = session.header.cwd ?? process.cwd()
    const link = links.get(directory) ?? connect({ host: "dsh", actions: ACTIONS, directory, recall: true }, log)
    links.set(directory, link)
    return link
  }

  async function prune({ agent, messages, signal }: Json) {
    const { session } = agent
    // A new prompt reaches the log only after this hook.
    const steps = [...surfaceSteps(session), ...messages.map((data: Json) => [{ type: "user/message", data }])]
    const reply = signal.aborted ? {} : await linkOf(session).prune(session.id, steps.map(slim), roomOf(ctx, agent))
    if (reply.type === "edits") storeEdits(session, ctx.tokenMeter, steps, reply.edits)
  }

  const pruneSafely = neverThrowing(log)(prune)

  async function beforeStep(event: Json, next: () => unknown) {
    await pruneSafely(event)
    return next()
  }

  async function recall({ query }: Json, { agent: { session } }: Json) {
    const steps = storedSteps(session)
    const { text, message } = await linkOf(session).recall(session.id, query, steps.map(slim))
    const original: Json[] = steps[message]?.[1].data.message.content ?? []
    return [{ type: "text", text }, ...original.filter(({ type }) => type !== "text")]
  }

  /** Cuts can be stored only inside a turn, so this reports on a pass and has the next request make it. */
  async function compact({ agent, rawInput }: Json) {
    const option = rawInput.trim()
    if (option && option !== "--dry-run") return { kind: "error", text: "Usage: /jev-compact [--dry-run]" }
    const { session } = agent
    const link = linkOf(session)
    const request = { ...roomOf(ctx, agent), occasion: "forced", dry_run: true }
    const { type, freed, report } = await link.prune(session.id, surfaceSteps(session).map(slim), request)
    if (type !== "edits") return { kind: "error", text: "The worker gave no answer. `jev-compaction doctor` says why." }
    if (!freed) return { kind: "success", text: `Nothing to cut (${report}).` }
    if (!option) await link.ask({ type: "command", name: "refresh", session: session.id })
    const outcome = option ? "Dry run: a pass would free" : "The next request will free"
    return { kind: "success", text: `${outcome} about ${freed.toLocaleString("en")} tokens (${report}).` }
  }

  // First in line, so that the host's own compaction measures what is left.
  ctx.on("agent/pre-step", beforeStep, { prepend: true })
  ctx.tools.register({
    name: RECALL.name,
    description: RECALL.description,
    parameters: { type: "object", properties: { query: RECALL.query }, required: ["query"] },
    output: { schema: { type: "array" }, render: (_: Json, blocks: Json[]) => blocks },
    execute: recall,
  })
  // Not every profile has commands.
  ctx.inject(["commands"], ({ commands }: Json) => {
    const description = "Cut old tool output that is no longer needed"
    commands.register({ name: "jev-compact", description, input: { hint: "[--dry-run]" }, handler: compact })
  })
}
