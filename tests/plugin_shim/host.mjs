// Loads a shim as opencode 1.x does, and calls its hooks on command: one JSON object a line, each way.
import { pathToFileURL } from "node:url"

const [shimPath, modelRecord] = process.argv.slice(2)
const tell = (value) => process.stdout.write(`${JSON.stringify(value)}\n`)
const stored = new Map()
let loggerThrows = false
let skipped = 0
let jumped = 0
let waiting = 0

const realNow = performance.now.bind(performance)
performance.now = () => realNow() + skipped
const realDate = Date.now
Date.now = () => realDate() + jumped

function report(entry) {
  if (loggerThrows) throw new Error("the logger is broken")
  tell(entry)
}

const client = {
  _client: { get: async () => ({ data: { version: "1.19.5" } }) },
  app: { log: ({ body }) => report({ log: body }) },
  tui: { showToast: async ({ body }) => report({ toast: body }) },
  config: { providers: async () => ({ data: { providers: [{ id: "p", models: { m: JSON.parse(modelRecord) } }] } }) },
  session: { messages: async ({ path }) => ({ data: JSON.parse(stored.get(path.id) ?? "[]") }) },
}
const hooks = await (await import(pathToFileURL(shimPath))).default.server({ client, directory: process.cwd() })
const transform = (messages) => hooks["experimental.chat.messages.transform"]?.({}, { messages })

const commands = {
  hooks: () => Object.keys(hooks),
  waiting: () => waiting,
  skip: ({ ms }) => (skipped += ms),
  jump: ({ ms }) => (jumped = ms),
  leave: ({ session }) => stored.delete(session),
  guard: ({ session, tool, args }) =>
    hooks["tool.execute.before"]({ sessionID: session, tool }, { args }).catch((error) => error.message),
  breakLogger: () => (loggerThrows = true),
  memory() {
    Bun.gc(true)
    return process.memoryUsage().rss
  },
  recall: ({ session, query }) => hooks.tool.jev_recall.execute({ query }, { sessionID: session }),
  delete: ({ session }) => hooks.event({ event: { type: "session.deleted", properties: { info: { id: session } } } }),

  /** A session too large to pipe to the test and back. */
  async large({ session, messages: count, chars, withBigInt }) {
    const messages = Array.from({ length: count }, (_, at) => {
      const output = `step ${at} prints a_name_${at} and more\n`.repeat(chars / 30)
      const state = { status: "completed", input: { command: `./step ${at}` }, output }
      return { info: { role: "assistant", sessionID: session }, parts: [{ type: "tool", tool: "bash", state }] }
    })
    if (withBigInt) messages.at(-1).parts[0].state.input.count = 1n
    waiting++
    await transform(messages)
    waiting--
  },

  async request({ session, messages, summary, again, spoil }) {
    if (summary) await hooks["experimental.session.compacting"]({ sessionID: session })
    else stored.set(session, JSON.stringify(messages))
    waiting++
    await transform(messages)
    waiting--
    if (again) await transform(again === "copy" ? [...messages] : messages)
    const sent = structuredClone(messages)
    // As a plugin that runs after ours may.
    for (const { state } of spoil ? messages.flatMap(({ parts }) => parts) : [])
      if (state) Object.assign(state, { output: "spoilt", input: Object.assign(state.input, { spoilt: true }) })
    return sent
  },
}

async function obey({ id, command, ...given }) {
  try {
    tell({ id, result: await commands[command](given) })
  } catch (error) {
    tell({ id, thrown: String(error) })
  }
}

for await (const line of console) if (line) obey(JSON.parse(line))
await hooks.dispose?.()
