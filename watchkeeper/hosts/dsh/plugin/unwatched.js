// The sessions with a turn that the supervisor may know nothing of, each as an empty file that outlasts DSH.
// The times of their logs would tell the same, unless the clock was set or the machine slept meanwhile.
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'

export class Unwatched {
  constructor(home) {
    this.directory = join(home, 'unwatched')
  }

  #path = (id) => join(this.directory, encodeURIComponent(id))

  has(id) {
    return existsSync(this.#path(id))
  }

  all() {
    return existsSync(this.directory) ? readdirSync(this.directory).map(decodeURIComponent) : []
  }

  clear() {
    rmSync(this.directory, { recursive: true, force: true })
  }

  set(id, unwatched) {
    if (this.has(id) === unwatched) return
    try {
      if (!unwatched) return rmSync(this.#path(id), { force: true })
      mkdirSync(this.directory, { recursive: true, mode: 0o700 })
      writeFileSync(this.#path(id), '', { mode: 0o600 })
    } catch {
      // A full disk must not keep a turn from running.
    }
  }
}
