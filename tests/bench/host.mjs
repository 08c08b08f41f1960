// Plays opencode for the benchmark. For each line on stdin it runs the real shim's hooks once, and prints the times.
import { readFileSync } from "node:fs"
import plugin from "../../plugin_shim/jev-compaction.ts"

const GUARDED_CALLS = 21
const record = { cost: { input: 3, cache: { read: 0.3, write: 3.75 } }, limit: { context: 100_000_000 } }
const model = { providerID: "anthropic", modelID: "claude-sonnet-4-6" }
const answer = (data) => async () => ({ data })
const client = {
  _client: { get: answer({ version: "1.19.5" }) },
  config: { get: answer({}), providers: answer({ providers: [{ id: "anthropic", models: { [model.modelID]: record } }] }) },
  session: { get: answer({ title: "A benchmark" }) },
  app: { agents: answer([]), log: async ({ body }) => body.level === "warn" && console.error(body.message) },
  tui: { showToast: answer(true) },
}
const hooks = await plugin.server({ client, directory: process.cwd() })

async function request({ file, session, length, idleMs }) {
  // As in opencode, every object and every string is new each time.
  const messages = JSON.parse(readFileSync(file, "utf8")).slice(0, length)
  for (const { info } of messages) Object.assign(info, { sessionID: session }, info.role === "user" ? { model } : model)
  Date.now = () => messages.findLast(({ info }) => info.role === "assistant").info.time.created + idleMs
  Bun.gc(true)
  const start = performance.now()
  const bytes = JSON.stringify(messages).length
  const middle = performance.now()
  await hooks["experimental.chat.messages.transform"]?.({}, { messages })
  const hook = performance.now() - middle
  return { stringify: middle - start, hook, bytes, after: JSON.stringify(messages).length }
}

async function guard({ session, tool, args }) {
  const times = []
  while (times.length < GUARDED_CALLS) {
    await Bun.sleep(2)
    const start = performance.now()
    await hooks["tool.execute.before"]({ sessionID: session, tool }, { args })
    times.push(performance.now() - start)
  }
  return times
}

for await (const line of console) {
  if (!line) break
  const given = JSON.parse(line)
  console.log(JSON.stringify(await (given.tool ? guard : request)(given)))
}
await hooks.dispose?.()
