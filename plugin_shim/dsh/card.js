// jev-compaction for DeepSeek Harness: its settings card on the Plugins page. The browser runs this file as it is.
window.__ModuleLoader__.load({
  id: "jev-compaction",
  factory(require) {
    const { createElement: h, useId, useState, useSyncExternalStore } = require("react")

    const ROW = "jev-compaction"
    const SUMMARY = "Cuts old tool output that is no longer needed, for longer sessions and a lower bill."
    const UNSET = "Not set"
    const SERVICES = ["typesafe", "openjev", "openrouter", "jeff", "custom"]

    // Each kind of field turns what was typed into a value, or throws what is wrong. Undefined means "not set".
    const choice = (labels) => ({ labels, read: (text) => (text ? JSON.parse(text) : undefined), show: JSON.stringify })
    const oneOf = (...names) => choice(names.map((name) => [name, name]))
    const yesOrNo = choice([
      [true, "Yes"],
      [false, "No"],
    ])
    const text = { read: (typed) => typed || undefined, show: String }
    const list = {
      read: (typed) => (typed ? typed.split(/\s*,\s*/).filter(Boolean) : undefined),
      show: (names) => names.join(", "),
    }
    const checked = (isSound, complaint, convert = String) => ({
      show: String,
      read(typed) {
        if (typed && !isSound(typed)) throw new Error(complaint)
        return typed ? convert(typed) : undefined
      },
    })
    const count = (least = 0) =>
      checked((typed) => /^\d+$/.test(typed) && typed >= least, `Enter a whole number, ${least} or more.`, Number)
    const share = checked((typed) => typed > 0 && typed <= 1, "Enter a number above 0, up to 1.", Number)
    const url = checked(
      (typed) => /^(https:\/\/[^\s@]+|http:\/\/(localhost|127\.[\d.]+|\[::1\])([:/][^\s@]*)?)$/.test(typed),
      "Enter an https address, or an http one on this machine, with no user name or password.",
    )
    const isVariable = (typed) => /^([A-Z_][A-Z0-9_]{0,60}|none)$/.test(typed)
    const variable = {
      ...checked(isVariable, "Enter the name of a variable, such as TYPESAFE_API_KEY, and never the key itself."),
      // The YAML may hold a key that was pasted there by mistake.
      show: (name) => (isVariable(name || "none") ? name || "none" : "(hidden)"),
    }

    function sectionsFor(values) {
      // The older `jev` block wins over `decision`, so a field that is set there is edited there.
      const either = (block, field) => (values.jev?.[field] === undefined ? `${block}.${field}` : `jev.${field}`)
      const provider = values.jev?.provider ?? values.decision?.provider ?? "typesafe"
      const endpoint = [
        [either(`decision.${provider}`, "baseUrl"), `Address of ${provider}`, url],
        [either(`decision.${provider}`, "apiKeyEnv"), "Variable that holds the key (none sends no key)", variable],
        [either(`decision.${provider}`, "model"), "Model", text],
      ]
      return {
        "What is cut": [
          ["enabled", "Enabled", yesOrNo],
          ["mode", "Mode", oneOf("careful", "room", "eager")],
          ["strength", "Strength", oneOf("gentle", "normal", "strong")],
          ["protect", "Tools and paths that are never cut", list],
          ["trigger.contextRatio", "Share of the window at which cutting starts", share],
          ["trigger.minSurfaceTokens", "Tokens below which nothing is cut", count()],
          ["preserve.recentMessages", "Newest messages that are never cut", count()],
          ["pruning.truncateHeadChars", "Characters kept from the start of a result", count()],
          ["pruning.minSavingsChars", "Characters that a cut must free to save money", count()],
          ["summaryRatio", "Share of the window at which the backend summarises", share],
        ],
        "The judge": [
          [either("decision", "provider"), "Provider", oneOf("auto", "local", ...SERVICES)],
          ...(SERVICES.includes(provider) ? endpoint : []),
          [either("decision", "timeoutMs"), "Time for one request, in milliseconds", count(1)],
          [either("decision", "maxConcurrency"), "Requests at once", count(1)],
          [either("decision", "retries"), "Retries", count()],
          ["decisions.fullThreshold", "Least score for a result to stay", share],
          ["diagnostics.includeCandidateScores", "Write the scores to the event log", yesOrNo],
          ["state.maxStateTokens", "Tokens of conversation in a request", count(1)],
          ["state.maxRequestTokens", "Tokens in a whole request", count(1)],
        ],
        "What Jev is sent": [
          ["privacy.includeUserText", "Your words", yesOrNo],
          ["privacy.includeAssistantText", "The model's words and reasoning", yesOrNo],
          ["privacy.includeToolArguments", "The inputs of tools", yesOrNo],
          ["privacy.textChars", "Characters of each text", count()],
        ],
        "Repetitive output": [
          [
            "resultShaping.enabled",
            "Shorten it before it is first sent",
            choice([
              [false, "No"],
              [true, "Yes, by rules"],
              ["jev", "Yes, and send Jev masked samples"],
            ]),
          ],
          ["resultShaping.includeTools", "Only for these tools", list],
          ["resultShaping.excludeTools", "Never for these tools", list],
        ],
        "The record of cuts": [
          ["archive.enabled", "Store text that the host does not keep", yesOrNo],
          ["archive.retentionDays", "Days to keep an idle session (0 is for ever)", count()],
          ["archive.maxBytes", "Largest size, in bytes (0 is no limit)", count()],
        ],
      }
    }

    const STYLE = `
      .jev-card { color: var(--dsw-alias-label-primary, inherit); font-size: 14px; max-width: 720px }
      .jev-card fieldset { border: 0; border-top: 1px solid var(--dsw-alias-border-l2, #8884); margin: 20px 0 0; padding: 4px 0 0; min-width: 0 }
      .jev-card legend { font-weight: 600; padding: 0 8px 0 0 }
      .jev-field { display: grid; grid-template-columns: 1fr minmax(120px, 240px) 56px; gap: 2px 12px; align-items: center; margin-top: 8px }
      .jev-card :is(input, select, button) { font: inherit; color: inherit; box-sizing: border-box; width: 100%; height: 30px; padding: 0 8px; border-radius: 6px; border: 1px solid var(--dsw-alias-border-l2, #8886); background: var(--dsw-alias-bg-base, Canvas) }
      .jev-card button { padding: 0; cursor: pointer }
      .jev-card p { color: var(--dsw-alias-label-secondary, inherit); margin: 0 }
      .jev-card [role=alert] { color: var(--dsw-alias-state-error-primary, #c00); grid-column: 1 / -1 }`

    const at = (values, path) => path.reduce((inner, name) => inner?.[name], values)

    function Field({ form, snapshot, name, label, kind }) {
      const id = useId()
      const [draft, setDraft] = useState()
      const [problem, setProblem] = useState("")
      const path = name.split(".")
      const value = at(snapshot.value, path)
      const shown = value === undefined ? "" : kind.show(value)

      async function save(typed) {
        try {
          const next = kind.read(typed.trim())
          const change = next === undefined ? { op: "unset", path } : { op: "set", path, value: next }
          if (!(await form.mutate([change]))) throw new Error("DeepSeek Harness did not save this value.")
          setDraft(undefined)
          setProblem("")
        } catch (error) {
          // What was typed in place of a variable's name may be a key, so it does not stay on the screen.
          if (kind === variable || kind.labels) setDraft(undefined)
          setProblem(error.message)
        }
      }

      const common = { id, name, value: draft ?? shown, "aria-invalid": Boolean(problem) }
      const options = kind.labels?.map(([each, words]) => h("option", { key: words, value: kind.show(each) }, words))
      const control = options
        ? h(
            "select",
            { ...common, onChange: ({ target }) => save(target.value) },
            h("option", { value: "" }, UNSET),
            options,
          )
        : h("input", {
            ...common,
            placeholder: UNSET,
            autoComplete: "off",
            spellCheck: false,
            onChange: ({ target }) => setDraft(target.value),
            onBlur: () => draft !== undefined && save(draft),
            onKeyDown: ({ key, target }) => key === "Enter" && target.blur(),
          })
      const reset = { type: "button", "aria-label": `Reset: ${label}`, onClick: () => save("") }
      return h(
        "div",
        { className: "jev-field" },
        h("label", { htmlFor: id }, label),
        control,
        at(snapshot.user, path) !== undefined && h("button", reset, "Reset"),
        problem && h("p", { role: "alert" }, problem),
      )
    }

    function Settings({ form }) {
      const snapshot = useSyncExternalStore(
        (listener) => form.subscribe(listener),
        () => form.getSnapshot(),
      )
      if (snapshot.status === "loading") return h("p", null, "Loading the settings…")
      if (snapshot.status !== "ready")
        return h("p", null, "This profile has no row named jev-compaction. Run `jev-compaction install dsh` again.")
      const sections = Object.entries(sectionsFor(snapshot.value)).map(([title, fields]) =>
        h(
          "fieldset",
          { key: title, disabled: !snapshot.writable },
          h("legend", null, title),
          fields.map(([name, label, kind]) => h(Field, { key: name, form, snapshot, name, label, kind })),
        ),
      )
      const note =
        "A change applies from the next request. A JEV_ variable wins over these, and the settings file fills in what is not set."
      return h("div", { className: "jev-card" }, h("style", null, STYLE), h("p", null, note), sections)
    }

    function apply(ctx) {
      const form = ctx.configForms.get(ROW)
      const Card = ({ view }) => (view === "summary" ? SUMMARY : h(Settings, { form }))
      const slot = { name: "plugins.item", id: ROW, label: () => ROW }
      ctx.effect(() => ctx.slots.inject(slot.name, () => ctx.slots.register(slot, Card)))
    }

    return { inject: ["slots", "configForms"], apply }
  },
})
