// Questions that hold up a host's work, which goes on by itself when no answer comes.

export const PATIENCE_MS = 3000
// It is counted in ticks, since a host that blocks its own thread, as one does while it starts, cannot hear an answer.
const TICK_MS = 100

export class Patience {
  #overdue = 0
  #missed

  constructor(link) {
    this.link = link
  }

  /** A supervisor that is late is not asked again until it has answered. */
  get asking() {
    return Boolean(this.link.endpoint) && !this.#overdue
  }

  /** Undefined if there is no answer in time, or before `signal`. */
  async ask(op, question, signal) {
    if (!this.asking || signal?.aborted) return undefined
    const answer = this.link.ask(op, question)
    const { promise: gaveUp, resolve } = Promise.withResolvers()
    const giveUp = () => resolve(undefined)
    let waitedMs = 0
    const limit = setInterval(() => {
      if ((waitedMs += TICK_MS) !== PATIENCE_MS) return
      this.#overdue++
      answer.then(() => --this.#overdue || this.reportMissed())
      giveUp()
    }, TICK_MS)
    signal?.addEventListener('abort', giveUp)
    try {
      return await Promise.race([answer, gaveUp])
    } finally {
      clearInterval(limit)
      signal?.removeEventListener('abort', giveUp)
    }
  }

  /** A step went ahead without an answer. */
  missedStep() {
    this.#missed ??= { since: Date.now(), steps: 0 }
    this.#missed.steps++
  }

  reportMissed() {
    if (!this.#missed || !this.link.endpoint) return
    this.link.tell('missed', this.#missed)
    this.#missed = undefined
  }
}
