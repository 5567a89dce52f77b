// Runs the person's check as opencode's shell tool runs a command: in its shell, directory and environment.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { failure } from './api.js'

const KEPT_CHARACTERS = 200_000
// The pipe closes when opencode ends, however it does, and then the whole process group is killed.
const GUARD = 'exec 3<&0 </dev/null 2>&1; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$0" -c "$1" 3<&-'

export class Checks {
  /** What ends each session's running check. */
  #running = new Map()

  async run(session, { id, command, timeoutMs }) {
    const [{ directory }, config] = [await session.load(), await session.api.get('/config')]
    if (session.turn) throw failure('not-now', 'The session is running.')
    this.#running.get(session.id)?.end('called off')
    const shell = config.shell || process.env.SHELL || 'bash'
    const child = spawn('/bin/sh', ['-c', GUARD, shell, command], { cwd: directory, detached: true })
    const check = { id, end: (why) => ((check.why ??= why), child.stdin.destroy()) }
    const [began, timer] = [Date.now(), setTimeout(check.end, timeoutMs, 'timeout')]
    this.#running.set(session.id, check)
    let output = ''
    child.stdout.setEncoding('utf8').on('data', (text) => (output = (output + text).slice(-KEPT_CHARACTERS)))
    const drained = once(child.stdout, 'close').catch(() => {})
    try {
      const [exitCode] = await once(child, 'exit')
      check.end('exit')
      // A process that has left the group may hold the output open.
      await Promise.race([drained, new Promise((resolve) => setTimeout(resolve, 1000))])
      if (check.why === 'called off') throw failure('not-now', 'The check was called off.')
      return { exitCode, timedOut: check.why === 'timeout', tookMs: Date.now() - began, sandbox: '', output }
    } finally {
      clearTimeout(timer)
      if (this.#running.get(session.id) === check) this.#running.delete(session.id)
    }
  }

  runsIn(session) {
    return this.#running.has(session.id)
  }

  abort({ session, id }) {
    const check = this.#running.get(session)
    if (check?.id === id) check.end('called off')
  }

  abortAll() {
    for (const check of this.#running.values()) check.end('called off')
  }
}
