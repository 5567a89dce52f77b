// When the person last set the model in their TUI, which tells its server nothing of that. But it saves a file, both
// when they pick one and when they enter a session and it takes that session's. The draft of the file names the process.
import { watch } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { isServer } from './process.js'

const folder = () => join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'opencode')
// A server's TUIs are other processes.
const DRAFT = isServer ? 'model.json.' : `model.json.${process.pid}.`

export class Choices {
  latest = 0
  #watcher

  constructor() {
    try {
      this.#watcher = watch(folder(), { persistent: false }, (_, name) => name?.startsWith(DRAFT) && (this.latest = Date.now()))
      this.#watcher.on('error', () => {})
    } catch {
      // The system has no watch to spare. A switch then ends with a message on any other model.
    }
  }

  close() {
    this.#watcher?.close()
  }
}
