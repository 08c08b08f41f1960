// Plays opencode for the benchmark. For each line on stdin it runs the real shim's hook once, and prints the times.
import { readFileSync } from "node:fs"
import plugin from "../../plugin_shim/jev-compaction.ts"

const model = { cost: { input: 3, cache: { read: 0.3, write: 3.75 } }, limit: {} }
const client = {
  _client: { get: async () => ({ data: { version: "1.19.5" } }) },
  config: { providers: async () => ({ data: { providers: [{ id: "anthropic", models: { "claude-sonnet-4-6": model } }] } }) },
  app: { log: async ({ body }) => body.level === "warn" && console.error(body.message) },
  tui: { showToast: async () => {} },
}
const hooks = await plugin.server({ client, directory: process.cwd() })

for await (const line of console) {
  if (!line) break
  const { file, session, length, idleMs } = JSON.parse(line)
  const messages = JSON.parse(readFileSync(file, "utf8")).slice(0, length)
  for (const { info } of messages) info.sessionID = session
  Date.now = () => messages.at(-1).info.time.created + idleMs
  Bun.gc(true)
  const start = performance.now()
  const bytes = JSON.stringify(messages).length
  const middle = performance.now()
  await hooks["experimental.chat.messages.transform"]({}, { messages })
  const hook = performance.now() - middle
  console.log(JSON.stringify({ stringify: middle - start, hook, bytes, after: JSON.stringify(messages).length }))
}
await hooks.dispose()
