// The plugin's state in one instance of opencode. A process has an instance for each directory that it works in.
import { KnownKeys } from '../../plugin/keys.js'
import { Link } from '../../plugin/link.js'
import { Patience } from '../../plugin/patience.js'
import { apiOf } from './api.js'
import { Asides } from './aside.js'
import { Checks } from './checks.js'
import { Choices } from './choices.js'
import { Gate } from './gate.js'
import { Catalog } from './models.js'
import { servedHome } from './process.js'
import { Requests } from './requests.js'
import { Session } from './session.js'

const SESSIONS_LISTED = 1000

export class Instance {
  served = Boolean(servedHome)
  quitting = false
  /** The sessions that it has written of. */
  touched = new Set()
  /** The parts of the messages that we are storing, by message id. */
  planted = new Map()
  /** The session that the person last wrote in, which is the best sign of what their TUI shows. */
  inView
  /** The size of opencode's and its plugins' tools, by model. */
  ownToolTokens = {}
  /** All the tools of the latest request that was measured, as JSON. */
  lastTools
  #sessions = new Map()

  constructor({ client, directory }, home) {
    const keys = new KnownKeys()
    Object.assign(this, { home, directory, api: apiOf(client, () => this.quitting) })
    this.link = new Link(home, '/plugin/opencode', (text) => keys.mask(text))
    this.patience = new Patience(this.link)
    this.catalog = new Catalog(this.api, keys)
    this.gate = new Gate(this)
    this.requests = new Requests(this)
    this.asides = new Asides(this)
    this.checks = new Checks()
    this.choices = new Choices()
  }

  session(id) {
    if (!this.#sessions.has(id)) this.#sessions.set(id, new Session(this, id))
    return this.#sessions.get(id)
  }

  /** The session, if this instance has called a model for it. */
  calling(id) {
    const session = this.#sessions.get(id)
    return (session?.call || session?.titleCall) && session
  }

  get sessions() {
    return [...this.#sessions.values()]
  }

  forget(id) {
    this.session(id).journal.delete()
    this.#sessions.delete(id)
    this.touched.delete(id)
  }

  async createSession(settings) {
    const { id } = await this.api.post('/session', settings)
    this.session(id).journal.begin(this.directory)
    return id
  }

  listSessions() {
    return this.api.get('/session', { directory: this.directory, limit: SESSIONS_LISTED })
  }

  /** opencode hands events to a plugin on a later tick than it publishes them. */
  eventsSoFar() {
    return new Promise((resolve) => setTimeout(resolve, 1))
  }

  async moveView(from, to) {
    if ((this.inView ?? from) !== from) return
    this.inView = to
    await this.api.post('/tui/select-session', { sessionID: to })
  }
}
