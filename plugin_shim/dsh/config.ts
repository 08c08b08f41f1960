// jev-compaction for DeepSeek Harness: the types of the config on our row. The worker knows what each field means.
import { createRequire } from "node:module"
import { homedir } from "node:os"
import { join, resolve } from "node:path"
import type { Json } from "../jev-compaction.ts"

// The host lends its packages only to files under `profiles/`.
const home = resolve(process.env.DSH_HOME?.trim().replace(/^~(?=$|[\\/])/, homedir()) || join(homedir(), ".dsh"))
const z = createRequire(join(home, "profiles", "headless", "package.json"))("@deepseek-ai/schemastery")

// No field has a default, since a field that is not set must leave the settings file in force.
// Only volatile fields can be changed while the host runs.
const text = () => z.string().volatile()
const flag = () => z.boolean().volatile()
const count = (least = 0) => z.natural().min(least).volatile()
const share = () => z.number().min(0).max(1).volatile()
const names = () => z.array(z.string()).volatile()
const oneOf = (...choices: Json[]) => z.union(choices).volatile()

const PROVIDERS = ["typesafe", "openjev", "openrouter", "jeff", "custom"]
const endpoint = () => ({ baseUrl: text(), apiKeyEnv: text(), model: text() })
const asking = () => ({
  provider: oneOf("auto", "local", ...PROVIDERS),
  timeoutMs: count(1),
  maxConcurrency: count(1),
  retries: count(),
})

export const Config = z.object({
  enabled: flag(),
  mode: oneOf("careful", "room", "eager"),
  strength: oneOf("gentle", "normal", "strong"),
  protect: names(),
  summaryRatio: z.number().min(0.01).max(1).volatile(),
  decision: z.object({ ...asking(), ...Object.fromEntries(PROVIDERS.map((name) => [name, z.object(endpoint())])) }),
  jev: z.object({ ...asking(), ...endpoint() }),
  trigger: z.object({ contextRatio: share(), minSurfaceTokens: count() }),
  preserve: z.object({ recentMessages: count() }),
  decisions: z.object({ fullThreshold: share() }),
  diagnostics: z.object({ includeCandidateScores: flag() }),
  state: z.object({ maxStateTokens: count(1), maxRequestTokens: count(1) }),
  pruning: z.object({ truncateHeadChars: count(), minSavingsChars: count() }),
  resultShaping: z.object({ enabled: oneOf(true, false, "jev"), includeTools: names(), excludeTools: names() }),
  archive: z.object({ enabled: flag(), retentionDays: count(), maxBytes: count() }),
  privacy: z.object({
    includeUserText: flag(),
    includeAssistantText: flag(),
    includeToolArguments: flag(),
    textChars: count(),
  }),
})

/** The config's present values, as plain JSON. */
export function valuesOf(config: Json): Json {
  if (typeof config?.get === "function") return config.get()
  if (!config || typeof config !== "object" || Array.isArray(config)) return config
  return Object.fromEntries(Object.entries(config).map(([name, value]) => [name, valuesOf(value)]))
}
