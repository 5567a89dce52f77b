// One session, as this instance of opencode knows it.
import { failure, modelName, newId } from './api.js'
import { Journal } from './journal.js'
import { isUser, MARKED } from './messages.js'
import { promptIn, withoutWords } from './texts.js'

const RECENT = 3

export class Session {
  /** Only while this instance runs one. */
  turn
  /** Who has asked for a turn that has not begun: 'person' or 'other'. */
  expected
  /** The entry that ended a turn here before its work did, for as long as the supervisor may take that up again. */
  brokenAt
  busy = false
  compacting = false
  systemTokens = 0
  /** The model and price of its latest call, and of the one that is to name it. */
  call
  titleCall
  /** By entry. Not every error is in opencode's database, and the journal has none's words. */
  errors = new Map()
  /** Ids of the messages that we have taken out. A step may have loaded them just before. */
  withdrawn = new Set()
  #title
  #queue = Promise.resolve()

  constructor(instance, id) {
    Object.assign(this, { instance, id, api: instance.api, url: `/session/${id}`, journal: new Journal(id) })
  }

  /** Events, hooks and the supervisor's calls take turns. */
  inOrder(work) {
    const result = this.#queue.then(work)
    this.#queue = result.catch(() => {})
    return result
  }

  async load() {
    const info = await this.api.find(this.url)
    if (!info) throw failure('missing', `opencode has no session ${this.id}.`)
    return (this.info = info)
  }

  get isAside() {
    return Boolean(this.info?.metadata?.watchkeeper?.aside)
  }

  /** The session that the person sees: this one, or the one whose subagent it is. */
  async root() {
    const { parentID } = this.info ?? (await this.load())
    return parentID ? this.instance.session(parentID).root() : this
  }

  /** `texts` go to the supervisor alone, and so do the words of an error. */
  record(type, { error, ...data } = {}, texts = {}) {
    const { link, touched, directory } = this.instance
    this.journal.begin(directory)
    const entry = this.journal.append({ type, time: Date.now(), ...data, error: error && withoutWords(error) }, Boolean(link.endpoint))
    if (error) this.errors.set(entry.seq, { error })
    touched.add(this.id)
    link.tell('entry', { session: this.id, entry: { ...entry, error, ...texts } })
  }

  /** The session goes by the person's first message until a model has named it. */
  recordTitle(message) {
    const { title } = this.info
    const first = !this.journal.all('title').some(({ promptId }) => promptId) && message && promptIn(message)
    if (first) this.record('title', { promptId: message.info.id }, { title, prompt: first })
    else if (this.#title !== title) this.record('title', {}, { title })
    this.#title = title
  }

  /** Does the work once for each id, and gives the first result again. */
  async once(id, work) {
    const known = this.journal.all('done').find((entry) => entry.id === id)
    if (known) return known.result
    const result = await work()
    this.record('done', { id, result })
    return result
  }

  get successor() {
    return this.journal.last('retired', 'reopened')?.successor
  }

  messages(limit) {
    return this.api.get(`${this.url}/message`, limit && { limit })
  }

  /** The end of the history, far enough back to have a message that passes the test. All of it is slow to read. */
  async recentMessages(test) {
    const recent = await this.messages(RECENT)
    return recent.length < RECENT || recent.some(test) ? recent : this.messages()
  }

  /** What the next step would run with. The newest user message decides. */
  settings(messages) {
    const { agent, model } = messages.findLast(isUser)?.info ?? this.info
    const variant = model?.variant === 'default' ? undefined : model?.variant
    return { agent, variant, model: model && { providerID: model.providerID, modelID: model.modelID ?? model.id } }
  }

  async model(messages) {
    const { agent, model } = this.settings(messages)
    return model ? modelName(model) : this.instance.catalog.defaultFor(agent)
  }

  /** Adds a user message with exactly these parts. The mark is stored last, and so says that it is whole. */
  async store(settings, parts, mark) {
    const messageID = newId('msg') + (mark ? MARKED : '')
    const marks = mark ? [{ type: 'text', text: '', synthetic: true, ignored: true, metadata: { watchkeeper: mark } }] : []
    const own = [...parts, ...marks].map((part) => ({ ...part, id: newId('prt'), messageID, sessionID: this.id }))
    return this.#prompt({ ...settings, messageID, noReply: true }, own)
  }

  /** Starts a turn on what waits. Only a prompt does that, so the newest message is sent again without parts. */
  async wake(messages) {
    const { id: messageID, system, format } = messages.findLast(isUser).info
    this.expected = 'other'
    this.instance.planted.set(messageID, [])
    await this.api.post(`${this.url}/prompt_async`, { ...this.settings(messages), system, format, messageID, parts: [] })
  }

  /** A running session refuses to delete a message, but the model is not shown one that has no parts. The mark goes first. */
  async withdraw({ info, parts }) {
    this.withdrawn.add(info.id)
    const url = `${this.url}/message/${info.id}`
    await this.api.remove(url).catch(async (error) => {
      if (error.code !== '409') throw error
      for (const part of parts.toReversed()) await this.api.remove(`${url}/part/${part.id}`)
    })
  }

  abort() {
    return this.api.post(`${this.url}/abort`)
  }

  // opencode would read the files in a prompt's parts again, so they are put in by the hook that comes after that.
  async #prompt(body, parts) {
    this.instance.planted.set(body.messageID, parts)
    try {
      return await this.api.post(`${this.url}/message`, { ...body, parts: [] })
    } finally {
      this.instance.planted.delete(body.messageID)
    }
  }
}
