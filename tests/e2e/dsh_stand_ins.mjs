// What a headless DeepSeek Harness lacks in a test: a user who types slash commands, and a shell.
import { readFileSync, writeFileSync } from "node:fs"

export const inject = ["commands", "tools"]

export function apply(ctx, { typed }) {
  const lines = [...typed]
  ctx.on("agent/status", ({ agent, status }) => {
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
