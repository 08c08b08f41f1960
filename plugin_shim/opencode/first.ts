// opencode 1.x.
import { type Edit, isOn, type Json, NAME, neverThrowing, originOf, quietly } from "../link/basics.ts"
import { connect, RECALL } from "../link/connect.ts"
import { DEADLINE_MS } from "../link/worker.ts"
import { fromHost, isReasoning, isSigned, leaveOut, refuseIfHarmful, sessionReader } from "./both.ts"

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

export async function server({ client, directory }: Json) {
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
