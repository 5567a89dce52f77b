// Approvals and questions. A subagent's are its session's, since the whole turn waits for them.

const DENIED = 'The user denied this call.'

export class Requests {
  /** By opencode's id. */
  #open = new Map()

  constructor(instance) {
    this.instance = instance
  }

  opened(root, asked) {
    this.#open.set(asked.id, { root, asked })
    const { id, permission, sessionID, tool } = asked
    root.record('asked', { id, permission, sessionID, tool }, { asked })
  }

  closed(key, { reply, answers }) {
    const { root, relayed } = this.#open.get(key) ?? {}
    if (this.#open.delete(key)) root.record('settled', { id: key, relayed, reply, answered: answers && true }, { answers })
  }

  of(root) {
    return [...this.#open.values()].filter((request) => request.root === root).map(({ asked }) => asked)
  }

  /** A reply that is asked for again leaves its requests open, though no answer could reach the model. */
  withdraw(session, root) {
    for (const { id, sessionID } of this.of(root)) if (sessionID === session.id) this.closed(id, {})
  }

  /** The turn's end says that they went unanswered. */
  forget(root) {
    for (const { id } of this.of(root)) this.#open.delete(id)
  }

  async answer({ key, reply: { verdict, choices = [] } }) {
    const request = this.#open.get(key)
    if (!request) return
    const labels = ({ options = [], text }, index) =>
      [...options.map((number) => request.asked.questions[index].options[number - 1].label), text].filter(Boolean)
    // A rejection without words would end the turn.
    const [route, body] = request.asked.questions
      ? ['question', { answers: choices.map(labels) }]
      : ['permission', verdict === 'approve' ? { reply: 'once' } : { reply: 'reject', message: DENIED }]
    request.relayed = true
    try {
      await this.instance.api.post(`/${route}/${key}/reply`, body)
    } catch (error) {
      request.relayed = false
      if (error.code !== '404') throw error
    }
  }
}
