// Writes the files that follow from others: the one-file shim, and the version and protocol wherever they are repeated.
// With `--check` it writes nothing, and fails if one of them is out of date.
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"

const SOURCES = [
  ...["basics", "worker", "memory", "connect"].map((name) => `link/${name}.ts`),
  ...["both", "first", "second", "index"].map((name) => `opencode/${name}.ts`),
]
const WITH_VERSION = [
  "../package.json",
  "../bridge/worker/frames.py",
  "link/worker.ts",
  "claude-code/hooks/register.ts",
  "claude-code/.claude-plugin/plugin.json",
  ...["pi", "dsh", "dsh/backend", "tui"].map((folder) => `${folder}/manifest.json`),
]
const HEADER = `// jev-compaction for opencode: moves messages to the worker and applies its edits. It decides nothing.
// This file is copied alone into a plugins folder, so it may import only \`node:\` modules.
// \`make shim\` writes it from the sources in link/ and opencode/. Change those, and not this.
`
const IMPORT = /^import [^"]*"([^"]+)"\n/gm

const path = (name: string) => join(import.meta.dirname, name)
const read = (name: string) => readFileSync(path(name), "utf8")

/** Joins the sources, with their comments. opencode calls every exported value, so only the last file's stay so. */
function shim(): string {
  const texts = SOURCES.map(read)
  const imports = texts.flatMap((text) => [...text.matchAll(IMPORT)]).filter(([, from]) => from.startsWith("node:"))
  const bodies = texts.map((text, at) => {
    const body = text.replace(IMPORT, "")
    return at === texts.length - 1 ? body : body.replace(/^export (?!type)/gm, "")
  })
  return [HEADER + imports.map(([line]) => line).join(""), ...bodies].join("\n")
}

function update(name: string, text: string) {
  if (text === read(name)) return
  if (process.argv.includes("--check")) {
    console.error(`plugin_shim/${name} is out of date. Run \`make shim\`.`)
    process.exitCode = 1
  } else writeFileSync(path(name), text)
}

const version = read("../pyproject.toml").match(/^version = (".*")$/m)?.[1]
const PROTOCOL = /(?<=PROTOCOL = )\d+/
const protocol = read("../bridge/worker/frames.py").match(PROTOCOL)?.[0]
for (const name of WITH_VERSION) {
  const text = read(name).replace(/(?<="version": |RELEASE = )".*"/, String(version))
  update(name, text.replace(PROTOCOL, String(protocol)))
}
update("jev-compaction.ts", shim())
