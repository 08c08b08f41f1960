// jev-compaction for Claude Code: groups its rows, one a content block, into steps, and applies edits to them.

// biome-ignore lint/suspicious/noExplicitAny: the host's types may not be copied here
export type Json = any
export type Edit = { action: string; message: number; call?: number; text?: string }
export type Restore = { action?: string; message: number; call: number; text: string }
/** A prompt, or a reply with the rows that hold its results. */
export type Step = { rows: Json[]; answers: Json[] }

const isThinking = (row: Json) => row.role === "assistant" && !row.text && !row.toolUses.length
export const usesOf = (step: Step): Json[] => step.rows.flatMap((row) => row.toolUses)
const resultsOf = (step: Step): Json[] => step.answers.flatMap((row) => row.toolResults)

export function stepsOf(rows: Json[]): Step[] {
  const steps: Step[] = []
  const owners = new Map<string, Step>()
  for (const [at, row] of rows.entries()) {
    if (row.toolResults?.length) {
      owners.get(row.toolResults[0].tool_use_id)?.answers.push(row)
      continue
    }
    if (row.role !== "assistant" || rows[at - 1]?.role !== "assistant") steps.push({ rows: [], answers: [] })
    const step = steps.at(-1) as Step
    step.rows.push(row)
    for (const use of row.toolUses) owners.set(use.tool_use_id, step)
  }
  return steps
}

const partsOf = ({ content }: Json): Json[] =>
  Array.isArray(content) ? content : [{ type: "text", text: content ?? "" }]

/** By call id, the type and size of the images and documents in each result of `request`. */
export function mediaOfResults(request: Json[]): Map<string, Json[]> {
  const results = request.flatMap(partsOf).filter(({ type }) => type === "tool_result")
  const sizes = ({ source }: Json) => (source ? [{ mime: source.media_type, size: source.data?.length }] : [])
  return new Map(results.map((result) => [result.tool_use_id, partsOf(result).flatMap(sizes)]))
}

/** By call id, the text of each result in `request` whose message holds nothing but results in plain text. */
export function plainResults(request: Json[]): Map<string, string> {
  const texts = new Map<string, string>()
  const isPlain = (block: Json) => block.type === "tool_result" && partsOf(block).every(({ type }) => type === "text")
  for (const [at, message] of request.entries()) {
    if (request[at + 1]?.role === "user" || !partsOf(message).every(isPlain)) continue
    for (const block of message.content) {
      const lines = partsOf(block).map(({ text }) => text)
      texts.set(block.tool_use_id, lines.join("\n"))
    }
  }
  return texts
}

/**
 * What the host sends after this step's results: nested rules, hook output, a prompt typed in mid-turn. A rebuilt
 * row loses that, and it shows only as the tail of a result in the request. Undefined: text cannot rebuild the step.
 */
function remindersOf(step: Step, sent: Map<string, string>): string | undefined {
  const tails = resultsOf(step).map(({ tool_use_id, text }) => {
    const [whole, own] = [sent.get(tool_use_id)?.trim(), text.trim()]
    return whole?.startsWith(own) ? whole.slice(own.length).trim() : undefined
  })
  return tails.includes(undefined) ? undefined : tails.filter(Boolean).join("\n")
}

/** The step as the worker reads it. */
export function itemOf(step: Step, sent: Map<string, string>) {
  const own = step.rows.flatMap((row) => [
    { type: isThinking(row) ? "thinking" : "text", text: row.text },
    ...row.toolUses.map(useBlock),
  ])
  const results = resultsOf(step).map(({ tool_use_id, text, isError }) => {
    return { type: "tool_result", tool_use_id, content: text, is_error: isError }
  })
  const reminders = remindersOf(step, sent)
  const reminded = Boolean(reminders) || step.answers.some((row) => row.text)
  return { role: step.rows[0].role, content: [...own, ...results], fixed: reminders === undefined, reminded }
}

export const useBlock = ({ tool_use_id, tool, input }: Json) => ({
  type: "tool_use",
  id: tool_use_id,
  name: tool,
  input,
})

/**
 * A report as the model gets it: with the host's warning that no user wrote it, and with any reminders, all of which a
 * rebuilt row would lose. Undefined if the row shares its message with anything else, so that text cannot rebuild it.
 */
export function asSent(row: Json, steps: Step[], request: Json[]): string | undefined {
  if (!row.text?.startsWith("<")) return
  const at = steps.findIndex((step) => step.rows[0] === row)
  if ([steps[at - 1], steps[at + 1]].some((step) => step?.rows[0].role === "user")) return
  const parts = request.map(partsOf).find((each) => each.some(({ text }) => text?.includes(row.text)))
  return parts?.every(({ type }) => type === "text") ? parts.map(({ text }) => text).join("\n") : undefined
}

/** Rows that keep their handle stay whole. The results of a step with a cut become one new row. */
export function edited(rows: Json[], steps: Step[], request: Json[], edits: (Edit | Restore)[]): Json[] {
  const sent = plainResults(request)
  const changes = new Map<Json, Json[]>()
  const texts = new Map<string, string>()
  for (const { action, message, call = 0, text } of edits) {
    const step = steps[message] as Step
    if (action === "drop_message") for (const row of [...step.rows, ...step.answers]) changes.set(row, [])
    else if (text === undefined) for (const row of step.rows.filter(isThinking)) changes.set(row, [])
    else if (action === "cut_report") {
      const [row] = step.rows
      const shorter = asSent(row, steps, request)?.replace(row.text, () => text)
      changes.set(row, [{ role: "user", text: shorter, toolUses: [] }])
    } else texts.set(usesOf(step)[call].tool_use_id, text)
  }
  for (const step of steps.filter((each) => usesOf(each).some((use) => texts.has(use.tool_use_id)))) {
    const rebuilt = (text: string, results: Json[]) => {
      const toolResults = results.map(({ tool_use_id, text, isError }) => {
        return { tool_use_id, text: texts.get(tool_use_id) ?? text, isError }
      })
      return [{ role: "user", text, toolUses: [], toolResults }]
    }
    const reminders = remindersOf(step, sent)
    if (reminders === undefined) {
      // Only a restore comes here. Its row was rebuilt by an earlier cut, and has its reminders as its own text.
      const isChanged = (row: Json) => row.toolResults.some((result: Json) => texts.has(result.tool_use_id))
      for (const row of step.answers.filter(isChanged)) changes.set(row, rebuilt(row.text, row.toolResults))
    } else {
      for (const row of step.answers) changes.set(row, [])
      changes.set(step.answers.at(-1), rebuilt(reminders, resultsOf(step)))
    }
  }
  return rows.flatMap((row) => changes.get(row) ?? [row])
}

const MARKER = /^\[jev: this call ran;[^\n]{1,300}\]$/gm

/** The markers that stand in for results in these rows. A result that carries a fold has two. */
export function markersIn(rows: Json[]): string[] {
  return rows
    .flatMap((row) => row.toolResults ?? [])
    .flatMap(({ text }) => (text.endsWith("]") && text.match(MARKER)) || [])
}

/** Whether the input has one of these markers. Quotes may be escaped in a shell command. */
export function holdsMarker(input: Json, markers: string[]): boolean {
  const bare = (text: string) => text.replace(/["'\\]/g, "")
  const written = bare(JSON.stringify(input))
  return markers.some((marker) => written.includes(bare(marker)))
}

/**
 * The folder in which each step's commands began. A `cd` lasts beyond its command, and the rows do not say where it
 * led. So after one, a step that `seen` lacks gets a made-up folder, and its relative paths match no other step's.
 */
export function foldersOf(steps: Step[], root: string, seen: Map<string, string>): string[] {
  let moves = 0
  return steps.map((step) => {
    const uses = usesOf(step)
    const folder = uses.map((use) => seen.get(use.tool_use_id)).find(Boolean)
    const assumed = moves ? `${root}/(folder ${moves})` : root
    if (uses.some(({ input }) => /\b(cd|pushd|popd|Set-Location)\b/.test(input?.command ?? ""))) moves++
    return folder ?? assumed
  })
}
