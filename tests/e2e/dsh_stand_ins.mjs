// What a headless DeepSeek Harness lacks in a test: a user who types slash commands, and a shell.
// It also notes which compaction engines are mounted, and can restrict the agent's tools.
import { readFileSync, writeFileSync } from "node:fs"

export const inject = ["commands", "tools"]

export function apply(ctx, { typed, allowed }) {
  const lines = [...typed]
  if (allowed) ctx.on("agent/created", ({ agent }) => void agent.ctx.tools.restrict({ allow: allowed }))
  ctx.on("agent/status", ({ agent, status }) => {
    const { store } = ctx.reflect
    const services = Object.getOwnPropertySymbols(store).map((key) => store[key])
    const engines = services.filter(({ name }) => name === "compaction").map(({ value }) => value.constructor.name)
    if (status === "idle") writeFileSync("engines.json", JSON.stringify(engines))
    if (status !== "idle" || !lines.length) return
    // As maintenance, so that the host waits for the answers before it exits.
    agent.runMaintenance(async (signal) => {
      const answers = []
      for (const line of lines.splice(0)) answers.push((await ctx.commands.execute(agent, line, [], signal)).result)
      writeFileSync("answers.json", JSON.stringify(answers))
    })
  })

  // The host's own shell needs a sandbox that containers lack. This one runs nothing, and prints a prepared file.
  ctx.tools.register({
    name: "pwsh",
    description: "Runs a command.",
    parameters: { type: "object", properties: { command: { type: "string" } } },
    output: { schema: { type: "string" }, render: (_, text) => [{ type: "text", text }] },
    execute: async () => readFileSync("output", "utf8"),
  })
}
