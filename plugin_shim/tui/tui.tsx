// jev-compaction for opencode's terminal: puts the panel and /jev into 1.x (`tui`) and 2.x (`setup`).
/** @jsxImportSource @opentui/solid */
import { cutNow, type Message, NAME, openMenu, Sidebar, type Terminal } from "./panel.tsx"

// biome-ignore lint/suspicious/noExplicitAny: the host's objects have no types that we may import
type Json = any

const COMMANDS = [
  { id: "jev.cuts", slash: "jev", title: "See and restore cuts", action: openMenu },
  { id: "jev.cut", slash: "jev-cut", title: "Make a deep cut at the next request", action: cutNow },
]
/** In 1.x this puts the panel just below the host's own count of the context. */
const SIDEBAR_ORDER = 150

/** A summary is not a request that we record. */
function messageOf({ time, tokens, summary }: Json): Message {
  return { time: time?.completed ?? time?.created ?? 0, answered: tokens?.output > 0 && summary !== true }
}

async function tui(api: Json) {
  const { dialog, DialogSelect } = api.ui
  const show = (render: () => unknown, onClose?: () => void) => {
    dialog.replace(render, onClose)
    dialog.setSize("large")
  }
  const terminal: Terminal = {
    openSession: () => api.route.current.params?.sessionID,
    directory: () => api.state.path.directory,
    messages: (session) => api.state.session.messages(session).map(messageOf),
    colours: () => {
      const { text, textMuted, warning } = api.theme.current
      return { text, muted: textMuted, warning }
    },
    select: (title, options) =>
      new Promise((resolve) => {
        const menu = () => (
          <DialogSelect title={title} options={options} onSelect={({ value }: Json) => resolve(value)} />
        )
        show(menu, () => resolve(undefined))
      }),
    show: (render) => new Promise((resolve) => show(render, resolve)),
  }
  const sidebar_content = (_: Json, props: Json) => <Sidebar terminal={terminal} session={props.session_id} />
  api.slots.register({ order: SIDEBAR_ORDER, slots: { sidebar_content } })
  const commands = COMMANDS.map(({ id, slash, title, action }) => {
    return { name: id, slashName: slash, title, category: NAME, namespace: "palette", run: () => void action(terminal) }
  })
  api.keymap.registerLayer({ commands })
}

function setup(ctx: Json) {
  const { dialog, router, slot } = ctx.ui
  const terminal: Terminal = {
    openSession: () => router.current().sessionID,
    directory: () => (ctx.data.session.get(router.current().sessionID)?.location ?? ctx.location)?.directory,
    messages: (session) =>
      ctx.data.session.message
        .list(session)
        .filter(({ type }: Json) => type === "user" || type === "assistant")
        .map(messageOf),
    colours: () => {
      const { base, muted, feedback } = ctx.theme.text
      return { text: base, muted, warning: feedback.warning.base }
    },
    select: (title, options) => {
      const chosen = dialog.select({ title, options })
      dialog.set({ size: "large" })
      return chosen
    },
    show: (render) =>
      new Promise((resolve) => {
        dialog.show(render, resolve)
        dialog.set({ size: "large" })
      }),
  }
  slot({
    append: "sidebar.content",
    render: (props: Json) => <Sidebar terminal={terminal} session={props.sessionID} />,
  })
  const commands = COMMANDS.map(({ id, slash, title, action }) => {
    return { id, slash: { name: slash }, title, group: NAME, palette: true, run: () => void action(terminal) }
  })
  // A layer of commands must belong to something that is drawn, and the slot `app` always is.
  slot({ append: "app", render: () => void ctx.keymap.layer(() => ({ mode: "global", commands })) })
}

export default { id: "jev-compaction-panel", tui, setup }
