// opencode 2.x.
import { type Edit, isOn, type Json, NAME, neverThrowing, originOf, quietly } from "../link/basics.ts"
import { connect, RECALL } from "../link/connect.ts"
import { MOST_SESSIONS } from "../link/memory.ts"
import { DEADLINE_MS } from "../link/worker.ts"
import { fromHost, isReasoning, isSigned, leaveOut, refuseIfHarmful, sessionReader } from "./both.ts"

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

export async function setup(ctx: Json) {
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
