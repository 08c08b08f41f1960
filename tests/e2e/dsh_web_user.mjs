// A user of DeepSeek Harness's web profile, who works through the services that the browser would call.
import { writeFileSync } from "node:fs"

export const inject = ["sessionController", "agents", "agentPresets", "commands", "settings", "clientModules", "loader"]

/** The dotted name of every field that the host lets a form edit. */
function fieldsOf({ uid, refs }, prefix = "") {
  return Object.entries(refs[uid].dict).flatMap(([name, inner]) =>
    refs[inner].dict ? fieldsOf({ uid: inner, refs }, `${prefix}${name}.`) : [prefix + name],
  )
}

export function apply(ctx, { actions }) {
  const { signal } = new AbortController()

  async function perform(agent, action, requestId) {
    if (action.save) return ctx.settings.mutate("jev-compaction", action.save)
    if (action.startsWith("/")) return (await ctx.commands.execute(agent, action, [], signal)).result
    await ctx.sessionController.prompt({ sessionId: agent.id, requestId, content: [{ type: "text", text: action }] }, signal)
    await agent.whenIdle()
  }

  async function play() {
    await ctx.loader.await()
    const { sessionId } = await ctx.sessionController.create({ cwd: process.cwd() })
    const agent = ctx.agents.get(sessionId)
    const answers = []
    for (const [at, action] of actions.entries()) answers.push(await perform(agent, action, `request-${at}`))
    const { store } = ctx.reflect
    const engines = Object.getOwnPropertySymbols(store).filter((key) => store[key].name === "compaction")
    return {
      answers,
      engine: Object.getPrototypeOf(ctx.agentPresets.serviceFor(agent, "compaction")).constructor.name,
      engines: engines.length,
      presets: (await ctx.agentPresets.list()).length,
      browserModules: ctx.clientModules.graph().entries.map(({ id }) => id),
      fields: fieldsOf(ctx.settings.describe().find(({ ns }) => ns === "jev-compaction").schema).sort(),
    }
  }

  play().then(
    (seen) => {
      writeFileSync("seen.json", JSON.stringify(seen))
      process.exit(0)
    },
    (error) => {
      console.error(error)
      process.exit(1)
    },
  )
}
