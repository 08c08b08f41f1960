// A small stand-in for DeepSeek Harness's Plugins page: its module loader, one slot, and a form that keeps what is saved.
window.saved = []
window.refuses = false

function makeForm(initial) {
  const listeners = new Set()
  let snapshot = { status: "ready", writable: true, value: initial, user: initial }
  return {
    getSnapshot: () => snapshot,
    subscribe(listener) {
      listeners.add(listener)
      return () => listeners.delete(listener)
    },
    async mutate(changes) {
      if (window.refuses) return false
      const values = structuredClone(snapshot.value)
      for (const { op, path, value } of changes) {
        const parent = path.slice(0, -1).reduce((inner, name) => (inner[name] ??= {}), values)
        if (op === "set") parent[path.at(-1)] = value
        else delete parent[path.at(-1)]
      }
      window.saved.push(...changes)
      snapshot = { ...snapshot, value: values, user: values }
      for (const listener of listeners) listener()
      return true
    },
  }
}

window.__ModuleLoader__ = {
  load({ factory }) {
    const draw = (slot, Card) =>
      ReactDOM.createRoot(document.querySelector("main")).render([
        React.createElement("h1", { key: "title" }, slot.label()),
        ...["summary", "page"].map((view) => React.createElement(Card, { key: view, view })),
      ])
    factory((name) => ({ react: React })[name]).apply({
      effect: (start) => start(),
      configForms: { get: (row) => row === "jev-compaction" && makeForm(window.config) },
      slots: { inject: (name, register) => name === "plugins.item" && register(), register: draw },
    })
  },
}
