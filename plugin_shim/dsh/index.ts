// jev-compaction for DeepSeek Harness: shows the worker each coming request, and stores its edits in the session's log.
import shared, { type Json, type Link, type Log } from "../jev-compaction.ts"
import type { Offer } from "./backend/index.ts"
import { commandsFor } from "./commands.ts"
import { valuesOf } from "./config.ts"
import { type Step, slimmed, store, storedSteps, surfaceSteps } from "./steps.ts"

export { Config } from "./config.ts"
export const name = "jev-compaction"
export const inject = ["tokenMeter", "tools", "loader"]

const { connect, isOn, neverThrowing, RECALL } = shared

// The host's logger prints nowhere by default, and these lines are for the user.
const log: Log = (_, text) => console.error(`${name}: ${text}`)

/** The host copies a project's `.env` into its own. A cloned project must not choose the worker, or where a key goes. */
function trustedEnvironment(ctx: Json): NodeJS.ProcessEnv {
  const layers = ctx.get("launchEnvironment")
  const entries = Object.entries(process.env).flatMap(([variable, value]) => {
    if (layers?.get(variable)?.source !== "project-env") return [[variable, value]]
    if (/^(JEV|TYPESAFE|OPENJEV|JEFF)_/.test(variable)) log("warn", `${variable} in a project's .env is ignored.`)
    const own = layers.getFrom(variable, ["user-env"])
    return own ? [[variable, own.value]] : []
  })
  return Object.fromEntries(entries)
}

/** The row that all profiles share serves only those that have no row of their own. */
function isSpareRow(ctx: Json): boolean {
  const own = ctx.fiber.entry?.options
  const isSpare = own?.id !== name && [...ctx.loader.entries()].some((row: Json) => row.options.id === name)
  if (isSpare && own?.config) log("warn", `The config on the row ${own.id} is ignored. Put it on the row ${name}.`)
  return isSpare
}

/** In the web profile, each agent preset has an engine of its own. */
const engineOf = (ctx: Json, agent: Json) =>
  ctx.get("agentPresets")?.serviceFor(agent, "compaction") ?? agent.ctx.get("compaction")

/** What the worker needs to know about the coming request, beside its messages. */
function factsOf(ctx: Json, agent: Json) {
  const { session } = agent
  const { provider, model, contextWindow } = session.requestContext() ?? {}
  const { auto, thresholdRatio, headroomTokens, modelPolicies } = engineOf(ctx, agent)?.config ?? {}
  const maxTokens = session.requestHeader()?.config.maxTokens
  return {
    used: ctx.tokenMeter.measure(session).totalTokens,
    model: { provider, model, contextWindow, maxTokens, auto, thresholdRatio, headroomTokens, modelPolicies },
    recall: Boolean(ctx.tools.get(RECALL.name, agent)),
    title: ctx.get("sessionTitle")?.get(session)?.title,
    parent: session.header.origin === "subagent" ? session.header.parentSession : undefined,
  }
}

export function apply(ctx: Json, config: Json) {
  if (isSpareRow(ctx)) return
  const environment = trustedEnvironment(ctx)
  if (isOn("JEV_COMPACTION_DISABLED", environment)) return
  const safely = neverThrowing(log)
  const links = new Map<string, Link>()
  ctx.effect(() => () => {
    for (const link of links.values()) link.close()
  })

  /** One host serves many projects. Each has a worker of its own, which knows whether that project is switched off. */
  function linkOf(session: Json): Link {
    const directory = session.header.cwd ?? process.cwd()
    const hello = { host: "dsh", directory, recall: true }
    const link = links.get(directory) ?? connect({ ...hello, settings: valuesOf(config) }, log, environment)
    links.set(directory, link)
    return link
  }

  const ask = (agent: Json, steps: Step[], request: Json = {}) =>
    linkOf(agent.session).prune(agent.session.id, slimmed(agent.session, steps), { ...factsOf(ctx, agent), ...request })

  /** Returns whether anything was cut. `arriving` are the messages that have not reached the log yet. */
  const prune = safely(async (agent: Json, signal: Json, arriving: Json[], request?: Json) => {
    if (signal.aborted) return false
    const steps = [...surfaceSteps(agent.session), ...arriving.map((data) => [{ type: "user/message", data }])]
    const { type, edits, restores } = await ask(agent, steps, request)
    if (type === "edits") store(agent.session, ctx.tokenMeter, steps, edits, restores ?? [])
    return type === "edits" && edits.length > 0
  })

  /** With `install dsh --backend`, a second plugin hears this and takes the engine over. */
  const offerEngine = safely((agent: Json) => {
    const offer: Offer = {
      engine: engineOf(ctx, agent),
      summaryRatio: config.summaryRatio.get(),
      prune: (agent, signal) => prune(agent, signal, [], { trigger: "full" }),
    }
    if (offer.engine) ctx.emit("jev-compaction/engine", offer)
  })

  async function beforeStep({ agent, messages, signal }: Json, next: () => unknown) {
    await offerEngine(agent)
    await prune(agent, signal, messages)
    return next()
  }

  const refusalOf = safely(
    ({ agent, name: tool, arguments: input }: Json) =>
      agent && linkOf(agent.session).guard(agent.session.id, tool, input),
  )

  async function beforeTool(call: Json, next: () => unknown) {
    const reason = await refusalOf(call)
    return reason ? { kind: "deny", reason } : next()
  }

  async function recall({ query }: Json, { agent: { session } }: Json) {
    const steps = storedSteps(session)
    const { text, message } = await linkOf(session).recall(session.id, query, slimmed(session, steps))
    const original: Json[] = steps[message]?.at(-1).data.message.content ?? []
    return [{ type: "text", text }, ...original.filter(({ type }) => type !== "text")]
  }

  let withdrawRecall: (() => void) | undefined
  function offerRecallIfEnabled() {
    // As everywhere, a variable wins over the config.
    const enabled = config.enabled.get() !== false || Boolean(environment.JEV_COMPACTION_DISABLED?.trim())
    if (enabled === Boolean(withdrawRecall)) return
    withdrawRecall?.()
    const tool = {
      name: RECALL.name,
      description: RECALL.description,
      parameters: { type: "object", properties: { query: RECALL.query }, required: ["query"] },
      output: { schema: { type: "array" }, render: (_: Json, blocks: Json[]) => blocks },
      execute: recall,
    }
    withdrawRecall = enabled ? ctx.tools.register(tool) : undefined
  }

  offerRecallIfEnabled()
  ctx.on("loader/volatile-update", () => {
    for (const link of links.values()) link.configure(valuesOf(config))
    offerRecallIfEnabled()
  })
  // We go first, so that the host's own compaction measures what is left.
  ctx.on("agent/pre-step", beforeStep, { prepend: true })
  ctx.on("tools/pre-execute", beforeTool)
  // Not every profile has commands.
  ctx.inject(["commands"], ({ commands }: Json) => {
    const tryOut = (agent: Json) => ask(agent, surfaceSteps(agent.session), { trigger: "forced", dry_run: true })
    for (const command of commandsFor(linkOf, tryOut)) commands.register(command)
  })
}
