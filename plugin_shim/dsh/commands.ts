// jev-compaction for DeepSeek Harness: its slash commands. None of them calls the model.
import type { Json, Link } from "../jev-compaction.ts"

const NO_ANSWER = { kind: "error", text: "The worker gave no answer. `jev-compaction doctor` says why." }

/** The commands that the worker answers by itself: a description, and a hint for the argument. */
const RELAYED = {
  status: ["Show what was cut from this session, and why the last request was left alone"],
  cuts: ["List this session's cuts, each with its id"],
  cut: ["Cut as deep as this host allows, at the next request"],
  show: ["Show what the model sees in place of a cut result", "ID"],
  restore: ["Send an original again, from the next request", "ID | all"],
}

/** `tryOut` gives the worker's answer to a forced cut that is not carried out. */
export function commandsFor(linkOf: (session: Json) => Link, tryOut: (agent: Json) => Promise<Json>): Json[] {
  const ask = (session: Json, name: string, argument = "") =>
    linkOf(session).ask({ type: "command", name, argument, session: session.id })

  /** Cuts can be stored only inside a turn, so this says what can be freed and has the next request free it. */
  async function compact({ agent, rawInput }: Json) {
    const option = rawInput.trim()
    if (option && option !== "--dry-run") return { kind: "error", text: "Usage: /jev-compact [--dry-run]" }
    const { type, freed, report } = await tryOut(agent)
    if (type !== "edits") return NO_ANSWER
    if (!freed) return { kind: "success", text: `Nothing to cut (${report}).` }
    if (!option) await ask(agent.session, "refresh")
    const outcome = option ? "Dry run: cutting now would free" : "The next request will free"
    return { kind: "success", text: `${outcome} about ${freed.toLocaleString("en")} tokens (${report}).` }
  }

  const relayed = Object.entries(RELAYED).map(([name, [description, hint]]) => ({
    name: `jev-${name}`,
    description,
    ...(hint && { input: { hint } }),
    async handler({ agent, rawInput }: Json) {
      const reply = await ask(agent.session, name, rawInput.trim())
      return reply?.type === "text" ? { kind: "success", text: reply.text } : NO_ANSWER
    },
  }))
  const description = "Cut old tool output that is no longer needed"
  return [{ name: "jev-compact", description, input: { hint: "[--dry-run]" }, handler: compact }, ...relayed]
}
