// Asks `watchkeeper` where its home is, for a row that names none, as that of `dsh plugin add` does not.
import { execFileSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { delimiter, isAbsolute, join } from 'node:path'
import { fileURLToPath } from 'node:url'

const PROGRAM = process.platform === 'win32' ? 'watchkeeper.exe' : 'watchkeeper'
const PACKAGES = fileURLToPath(new URL('../../../..', import.meta.url))
// From a checkout, from site-packages, and from that on Windows. An app that no shell started has none on its PATH.
const OWN_PROGRAMS = ['.venv/bin', '../../../bin', '../../Scripts'].map((path) => join(PACKAGES, path))
const ANSWERS_WITHIN_MS = 30000

/** DSH adds a project's .env to its environment, and a sandboxed agent can write that file. */
function inheritedEnvironment(ctx) {
  const launch = ctx.get('launchEnvironment')
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => launch.getFrom(name, ['process'])))
}

export function askForHome(ctx) {
  try {
    const program = [...OWN_PROGRAMS, ...(process.env.PATH ?? '').split(delimiter).filter(isAbsolute)]
      .map((directory) => join(directory, PROGRAM))
      .find(existsSync)
    if (!program) throw new Error('there is no `watchkeeper` on the PATH')
    const options = { env: inheritedEnvironment(ctx), encoding: 'utf8', timeout: ANSWERS_WITHIN_MS, windowsHide: true }
    return execFileSync(program, ['plugin', 'home'], options).replace(/\n$/, '')
  } catch (error) {
    throw new Error(`watchkeeper: cannot ask for its home. Run \`watchkeeper plugin install\`. (${error.message})`)
  }
}
