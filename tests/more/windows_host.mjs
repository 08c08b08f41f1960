// Loads a shim as opencode 1.x does, and has it prune one request. It talks through files, which wine's Node can open.
import { readFileSync, writeFileSync } from "node:fs"
import { pathToFileURL } from "node:url"

const [shim, given, answer] = process.argv.slice(2)
const messages = JSON.parse(readFileSync(given, "utf8"))
const stored = structuredClone(messages)
const warnings = []

const client = {
  _client: { get: async () => ({ data: { version: "1.19.5" } }) },
  app: { log: ({ body }) => body.level === "warn" && warnings.push(body.message) },
  session: { messages: async () => ({ data: stored }) },
}
const hooks = await (await import(pathToFileURL(shim))).default.server({ client, directory: process.cwd() })
await hooks["experimental.chat.messages.transform"]({}, { messages })
const query = JSON.stringify(messages).match(/jev_recall \\"(\w+)/)?.[1]
const recalled = await hooks.tool.jev_recall.execute({ query }, messages[0].info)
await hooks.dispose()
writeFileSync(answer, JSON.stringify({ platform: process.platform, messages, recalled, warnings }))
