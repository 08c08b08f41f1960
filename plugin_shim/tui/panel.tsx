// jev-compaction for opencode's terminal: the sidebar panel and the menus of /jev, the same in 1.x and 2.x.
/** @jsxImportSource @opentui/solid */
import { useTerminalDimensions } from "@opentui/solid"
import { createEffect, createMemo, createSignal, For, on, onCleanup, Show } from "solid-js"
import { type Choice, type Panel, readPanel, run } from "./program.ts"

export const NAME = "jev-compaction"
/** A burst of changes leads to one look, this long after the first. */
const SETTLE_MS = 500
/** Even in a quiet session, a command in another terminal may have changed something. */
const IDLE_LOOK_MS = 60_000

/** A prompt or a reply. A reply is `answered` once the provider has counted its tokens. */
export type Message = { time: number; answered: boolean }
export type Option = { title: string; value: number; description?: string; footer?: string }

/** What the panel needs from a generation of opencode. `messages` and `colours` are reactive. */
export type Terminal = {
  openSession(): string | undefined
  directory(): string | undefined
  messages(session: string): Message[]
  colours(): { text: unknown; muted: unknown; warning: unknown }
  /** Resolves to the chosen option's value, or to undefined if the user leaves the menu. */
  select(title: string, options: Option[]): Promise<number | undefined>
  /** Resolves when the user leaves the dialog. */
  show(render: () => unknown): Promise<void>
}

const [commandsRun, setCommandsRun] = createSignal(0)

/** The time of the message before the newest answered one. A worker that is alive has seen a request since. */
function lastAsked(terminal: Terminal, session: string): number {
  const messages = terminal.messages(session)
  return messages[messages.findLastIndex(({ answered }) => answered) - 1]?.time ?? 0
}

function look(terminal: Terminal, session: string) {
  return readPanel(session, lastAsked(terminal, session), terminal.directory())
}

/** The session's panel, read again after each reply and each of the user's commands, one reading at a time. */
function watched(terminal: Terminal, session: () => string) {
  const [latest, setLatest] = createSignal<{ session: string; panel: Panel }>()
  let [reading, again, closed] = [false, false, false]

  async function read() {
    again = true
    if (reading) return
    reading = true
    while (again && !closed) {
      await new Promise((resolve) => setTimeout(resolve, SETTLE_MS))
      again = false
      const asked = session()
      setLatest({ session: asked, panel: await look(terminal, asked) })
    }
    reading = false
  }

  const moment = createMemo(() => JSON.stringify([session(), lastAsked(terminal, session()), commandsRun()]))
  createEffect(on(moment, read))
  const timer = setInterval(read, IDLE_LOOK_MS)
  onCleanup(() => {
    closed = true
    clearInterval(timer)
  })
  return () => (latest()?.session === session() ? latest()?.panel : undefined)
}

export function Sidebar(props: { terminal: Terminal; session: string }) {
  const panel = watched(props.terminal, () => props.session)
  const colours = props.terminal.colours
  return (
    <box>
      <text fg={colours().text}>
        <b>{NAME}</b>
      </text>
      <For each={panel()?.lines}>{(line: string) => <text fg={colours().muted}>{line}</text>}</For>
      <Show when={panel()?.problem}>
        <text fg={colours().warning}>{panel()?.problem}</text>
      </Show>
    </box>
  )
}

/** A text of any length, which the arrow keys scroll. */
function Page(props: { terminal: Terminal; title: string; text: string }) {
  const colours = props.terminal.colours
  const screen = useTerminalDimensions()
  const rows = () => Math.max(3, Math.floor(screen().height * 0.75) - 6)
  return (
    <box paddingLeft={2} paddingRight={2} paddingBottom={1} gap={1}>
      <box flexDirection="row" justifyContent="space-between" gap={2}>
        <text fg={colours().text}>
          <b>{props.title}</b>
        </text>
        <text fg={colours().muted} flexShrink={0}>
          ↑↓ esc
        </text>
      </box>
      <scrollbox focused maxHeight={rows()} contentOptions={{ minHeight: 0, paddingRight: 2 }}>
        <text fg={colours().text}>{props.text}</text>
      </scrollbox>
    </box>
  )
}

function tell(terminal: Terminal, title: string, text: string) {
  return terminal.show(() => <Page terminal={terminal} title={title} text={text} />)
}

/** Esc leads back to the menu before. Returns whether a command has changed something, which closes them all. */
async function offer(terminal: Terminal, title: string, choices: Choice[]): Promise<boolean> {
  const options = choices.map(({ title, note, figure }, value) => ({ title, value, description: note, footer: figure }))
  for (;;) {
    const chosen = choices[(await terminal.select(title, options)) ?? -1]
    if (!chosen) return false
    if (await take(terminal, chosen)) return true
    // The host is still closing the last dialog, and would close a new one with it.
    await new Promise((resolve) => setTimeout(resolve))
  }
}

async function take(terminal: Terminal, choice: Choice): Promise<boolean> {
  if (choice.more) return offer(terminal, choice.title, choice.more)
  const text = choice.run ? await run(choice.run, terminal.directory()) : (choice.text ?? "")
  const hasChanged = Boolean(choice.run && !choice.only_shows)
  if (hasChanged) setCommandsRun((count: number) => count + 1)
  await tell(terminal, choice.title, text)
  return hasChanged
}

/** `/jev-cut`. It calls no model either. */
export async function cutNow(terminal: Terminal) {
  const session = terminal.openSession()
  if (session) await take(terminal, { title: NAME, run: ["refresh", "--deep", "--", session] })
  else await tell(terminal, NAME, "Open a session first.")
}

/** `/jev`. It calls no model, and adds nothing to the conversation. */
export async function openMenu(terminal: Terminal) {
  const { problem, choices } = await look(terminal, terminal.openSession() ?? "")
  if (choices.length) await offer(terminal, NAME, choices)
  else tell(terminal, NAME, problem)
}
