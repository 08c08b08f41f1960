// What every shim needs: its types, and ways to call the host that can neither throw nor hang.

export const NAME = "jev-compaction"

// biome-ignore lint/suspicious/noExplicitAny: the hosts' objects have no types that we may import
export type Json = any
export type Edit = { action: string; message: number; call?: number; text?: string }
export type Log = (level: "debug" | "info" | "warn", text: string, toast?: boolean) => unknown

/** The scheme, host and port of a URL. Its other parts may hold a key. */
export const originOf = (url: Json) => (URL.canParse(url) ? new URL(url).origin : undefined)

export const isOn = (name: string, environment = process.env) =>
  /^\s*(1|true|yes|on)\s*$/i.test(environment[name] ?? "")

/** Runs something of the host's that may throw or reject, where a failure must cost nothing. */
export async function quietly<T>(action: () => T): Promise<Awaited<T> | undefined> {
  try {
    return await action()
  } catch {
    return undefined
  }
}

/** Gives a wrapper for the host's hooks. A hook that throws would fail the user's turn, so it warns once instead. */
export function neverThrowing(log: Log) {
  let warned = false
  return (hook: (...input: Json[]) => Json) =>
    async (...input: Json[]) => {
      try {
        return await hook(...input)
      } catch (error) {
        const text = `The host's messages could not be pruned (${error}). Upgrade jev-compaction.`
        if (!warned) quietly(() => log("warn", text, true))
        warned = true
      }
    }
}

/** The answer, or undefined if it fails or keeps us waiting. */
export async function within(ms: number, call: () => Promise<Json>): Promise<Json> {
  let timer: ReturnType<typeof setTimeout> | undefined
  const reply = await Promise.race([quietly(call), new Promise((resolve) => (timer = setTimeout(resolve, ms)))])
  clearTimeout(timer)
  return reply
}
