// jev-compaction for DeepSeek Harness: what a package from `dsh plugin add` loads.
// Node runs no TypeScript from inside node_modules by itself, so this takes the types out of our own files.
import { readFileSync } from "node:fs"
import { registerHooks, stripTypeScriptTypes } from "node:module"

const OURS = new URL("..", import.meta.url).href

const hooks = registerHooks({
  load(url, context, next) {
    if (!(url.startsWith(OURS) && url.endsWith(".ts"))) return next(url, context)
    return { format: "module", source: stripTypeScriptTypes(readFileSync(new URL(url), "utf8")), shortCircuit: true }
  },
})

export const { name, inject, apply, Config } = await import("./index.ts").finally(() => hooks.deregister())
