// jev-compaction for opencode's terminal: runs the `jev-compaction` command, which words all that the panel shows.
import { execFile } from "node:child_process"
import { existsSync } from "node:fs"
import { homedir } from "node:os"
import { join } from "node:path"

// `jev-compaction install` writes the worker's absolute path here.
const INSTALLED_WORKER = ""

const DEADLINE_MS = 15_000
const LONGEST_ANSWER = 64 * 2 ** 20
const DEAD = "The worker is not running, so no new cuts are made. Run jev-compaction doctor."

/** One row of a menu. Choosing it shows `text`, runs the command `run`, or opens the menu `more`. */
export type Choice = {
  title: string
  note?: string
  figure?: string
  text?: string
  run?: string[]
  more?: Choice[]
  only_shows?: boolean
}
/** What `jev-compaction panel` prints. See bridge/cli/panel.py. */
export type Panel = { lines: string[]; problem: string; choices: Choice[] }

function programPath(): string {
  const usual = join(homedir(), ".local", "bin", process.platform === "win32" ? "jev-compaction.exe" : "jev-compaction")
  // A batch file runs only through a shell, which would also read the arguments.
  const chosen = process.env.JEV_WORKER?.trim().replace(/.*\.(cmd|bat)$/i, "")
  return chosen || (existsSync(INSTALLED_WORKER) ? INSTALLED_WORKER : usual)
}

/** What the command prints, or its own words for a failure. It never rejects. */
export function run(words: string[], directory?: string): Promise<string> {
  // A project's own Python files and environment must stay out of the command.
  const { PYTHONPATH, PYTHONHOME, VIRTUAL_ENV, ...inherited } = process.env
  const env = { ...inherited, PYTHONSAFEPATH: "1", PYTHONIOENCODING: "utf-8" }
  const cwd = directory && existsSync(directory) ? directory : undefined
  const options = { cwd, env, timeout: DEADLINE_MS, maxBuffer: LONGEST_ANSWER, windowsHide: true }
  return new Promise<string>((resolve) => {
    const child = execFile(programPath(), words, { ...options, killSignal: "SIGKILL" }, (error, output, errors) =>
      resolve(error ? (/^jev-compaction: (.*)\s*$/m.exec(errors)?.[1] ?? DEAD) : output.trimEnd()),
    )
    child.stdin?.end()
  }).catch(() => DEAD)
}

/** `asked` is a time before the session's last answered request, or 0 if there has been none. */
export async function readPanel(session: string, asked: number, directory?: string): Promise<Panel> {
  const answer = await run(["panel", `--asked=${asked}`, "--", session], directory)
  try {
    const { lines, problem, choices } = JSON.parse(answer)
    return { lines: [...lines], problem, choices: [...choices] }
  } catch {
    return { lines: [], problem: DEAD, choices: [] }
  }
}
