// One session's view, as the supervisor streams it. The pill and the box share the stream.
import { RECONNECT_MS, hostAnswers, sessionPath, url } from './api.js'
import { watchPage } from './dsh.js'
import { Store, perSession } from './store.js'

// The stream beats every second.
const SILENCE_MS = 5000

/** `link` is 'connecting', 'up', 'down', 'silent' or 'no-host'. Unless it is up, the rest is the last that was heard. */
const UNKNOWN = { link: 'connecting', view: null, notes: [], limits: null, clockAhead: 0 }

class Feed extends Store {
  #source
  #timer
  #model = ''

  constructor(session) {
    super(UNKNOWN)
    this.session = session
    document.addEventListener('visibilitychange', () => this.audienceChanged())
    watchPage(() => this.audienceChanged())
  }

  /** The model of the session's next request, which the supervisor hears of only when that is made. */
  measureFor(model) {
    this.#model = model
    this.audienceChanged()
  }

  /** Lists a note that the supervisor has just taken, so that its row does not blink until the stream has it. */
  expect(note) {
    const { notes } = this.value
    if (this.#source && !notes.some(({ id }) => id === note.id)) this.set({ notes: [...notes, { ...note, cancellable: true }] })
  }

  // A browser has six connections to DSH for all its tabs, so a hidden tab holds none.
  audienceChanged() {
    if (!this.listeners.size) this.value = UNKNOWN
    const address = url(`api/${sessionPath(this.session)}/dock`, { model: this.#model })
    const wanted = this.listeners.size && !document.hidden ? address : undefined
    if (wanted === this.#source?.url) return
    clearTimeout(this.#timer)
    this.#source?.close()
    this.#source = undefined
    if (wanted) this.#connect(wanted)
  }

  #after(ms, act) {
    clearTimeout(this.#timer)
    this.#timer = setTimeout(act, ms)
  }

  #connect(address) {
    const source = (this.#source = new EventSource(address))
    const expectMore = () => this.#after(SILENCE_MS, () => this.#lost(source, 'silent'))
    const on = (name, changes) =>
      source.addEventListener(name, ({ data }) => {
        expectMore()
        this.set(changes(JSON.parse(data)))
      })
    on('hello', ({ now, limits }) => ({ limits, clockAhead: Date.now() - now }))
    on('notes', (notes) => ({ notes }))
    on('view', (view) => ({ view, link: 'up' }))
    source.addEventListener('beat', expectMore)
    source.onerror = () => this.#lost(source, 'down')
    expectMore()
  }

  // An EventSource never tries again after the proxy's 503.
  async #lost(source, how) {
    source.close()
    clearTimeout(this.#timer)
    const link = (await hostAnswers()) ? how : 'no-host'
    if (source !== this.#source) return
    this.#after(RECONNECT_MS, () => this.#connect(source.url))
    this.set({ link })
  }
}

export const feedOf = perSession((session) => new Feed(session))
