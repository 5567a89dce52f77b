// Reports approvals and questions, and passes on the person's answer. DSH's own page is asked as it always is, and
// whichever answers first counts. Only `answer` ever settles a request: not a lost link, a timer or an error of ours.
import { randomUUID } from 'node:crypto'
import { waiting } from './inbox.js'
import { failure, isSubagent, load, peek } from './runtime.js'

const CALLS = ['tool/call', 'tool/ptc-dispatch-start']
const RESULTS = ['tool/result', 'tool/ptc-dispatch']
const OUTCOMES = { approve: 'allowed-once', deny: 'rejected' }

const callsOf = (events, id) => events.filter(({ type, data }) => CALLS.includes(type) && (data.subCallId ?? data.callId) === id)
const repliesIn = (messages) => messages.filter(({ source }) => source.kind === 'user-question-reply')

/** A timed question outlives its wait and DSH, and so must its key. A provider may use a call's id again. */
function lastingKey(session, events, callId) {
  const { seq, time } = callsOf(events, callId).at(-1) ?? {}
  return `${session} ${seq} ${time} ${callId}`
}

function describe({ agent, questions, wait, toolName, callId, reason }) {
  const events = agent.session.snapshotEvents()
  if (questions) return { key: wait ? lastingKey(agent.id, events, wait.callId) : randomUUID(), questions }
  // Should calls of one step share an id, any of them may be the one that asks.
  const step = events.slice(events.findLastIndex(({ type }) => type === 'step/start'))
  return { key: randomUUID(), toolName, reason, calls: callsOf(step, callId).map(({ data }) => data.arguments) }
}

/** The reply as DSH's page would give it. */
function inDshTerms({ questions }, { verdict, choices = [] }) {
  const plan = questions?.[0].intent
  if (Object.hasOwn(OUTCOMES, verdict) !== Boolean(!questions || plan)) throw failure('reply', 'That reply is for another kind of request.')
  if (!questions) return OUTCOMES[verdict]
  const answers = questions.map(({ id, options }, at) => {
    const { options: numbers = [], text } = choices[at] ?? {}
    const labels = numbers.map((number) => options[number - 1].label)
    return { id, selected: plan && verdict === 'approve' ? [plan.approve] : labels, ...(text && { custom: text }) }
  })
  return { answers }
}

export class Requests {
  /** By key, those that are known to be open: the session, what is shown, and `settle` while the model waits. */
  #open = new Map()

  constructor(dsh, link, retired) {
    Object.assign(this, { dsh, link, retired })
  }

  listen(ctx) {
    for (const kind of ['approval/request', 'user-questions/request'])
      ctx.on(kind, (request, next) => this.#hear(request, next), { prepend: true })
    // DSH's projection has to have taken the event in.
    ctx.on('session/event', (session, { type }) => {
      if (RESULTS.includes(type)) queueMicrotask(() => this.#announceExpired(session.id))
    })
    ctx.on('agent/inbox/discarded', ({ agent, message }) => {
      if (repliesIn([message]).length) queueMicrotask(() => this.#announceExpired(agent.id))
    })
    ctx.on('session/event', (session, { type, data }) => {
      for (const { source, content } of type === 'agent/inbox/spliced' ? repliesIn(data.inserted) : [])
        this.#close(lastingKey(session.id, session.snapshotEvents(), source.callId), { result: JSON.parse(content[0].text) })
    })
  }

  /** All that can be answered in a session, whose log is `events`. A cold one is not loaded. */
  async of(session, events) {
    const mayHave = events.some(({ type, data }) => CALLS.includes(type) && data.name === 'ask_user_question')
    const cold = mayHave && !this.dsh.agents.get(session) && (await peek(this.dsh, session, 'all'))
    const expired = cold ? this.#unanswered(session, events, cold.values.userQuestions, []) : this.#expired(session)
    for (const shown of expired) this.#open.set(shown.key, { session, shown })
    return [...this.#open.values()].filter((each) => each.session === session).map(({ shown }) => shown)
  }

  /** Does nothing to a request that is no longer open, so a second run changes nothing. */
  answer = async ({ session, key, reply }) => {
    if (this.#open.get(key)?.session !== session) return
    const agent = await load(this.dsh, session)
    const entry = this.#open.get(key)
    if (!entry) return
    const result = inDshTerms(entry.shown, reply)
    entry.relaying = true
    try {
      if (entry.settle) entry.settle(result)
      else if (!this.dsh.userQuestions.answer(agent, entry.shown.callId, result)) return this.#close(key, {})
      this.#close(key, { result })
    } finally {
      entry.relaying = false
    }
    await this.dsh.sessions.flush(agent.session)
  }

  async #hear(request, next) {
    // DSH lets no subagent ask.
    if (!request.agent || isSubagent(request.agent.session)) return next()
    const [ours, cards] = [Promise.withResolvers(), new AbortController()]
    const { signal } = request
    let shown
    try {
      shown = describe(request)
      // The listeners behind us get this very object, and take their cards away when its signal aborts.
      request.signal = AbortSignal.any([cards.signal, signal].filter(Boolean))
    } catch {
      return next() // a shape from another DSH is left to its page
    }
    const over = (error) => this.#close(shown.key, { timedOut: error?.code === 'ASK_TIMED_OUT' })
    const aborted = () => over(signal.reason)
    signal?.addEventListener('abort', aborted)
    this.#announce({ session: request.agent.id, shown, settle: ours.resolve })
    try {
      const result = await Promise.race([ours.promise, next()])
      this.#close(shown.key, { result })
      return result
    } catch (error) {
      over(error)
      throw error
    } finally {
      signal?.removeEventListener('abort', aborted)
      cards.abort()
    }
  }

  #expired(session) {
    const agent = this.dsh.agents.get(session)
    const asked = agent && this.dsh.sessionProjections.stateOf(agent.session, 'userQuestions')?.questions
    if (!asked?.active?.length) return []
    return this.#unanswered(session, agent.session.snapshotEvents(), asked, waiting(agent))
  }

  /** The timed questions that the model has gone on without. A reply may wait, or have moved on to a successor. */
  #unanswered(session, events, { active = [] } = {}, inbox) {
    const moved = this.retired.successorOf(session) ? events.flatMap(({ data }) => data?.inserted ?? []) : []
    const replied = repliesIn([...inbox, ...moved]).map(({ source }) => source.callId)
    return active
      .filter(({ state, callId }) => state === 'continued' && !replied.includes(callId))
      .map(({ callId, questions }) => ({ key: lastingKey(session, events, callId), callId, questions, expired: true }))
  }

  #announceExpired(session) {
    for (const shown of this.#expired(session)) if (!this.#open.has(shown.key)) this.#announce({ session, shown })
  }

  #announce(entry) {
    this.#open.set(entry.shown.key, entry)
    this.link.tell('request', { session: entry.session, time: Date.now(), asked: entry.shown })
  }

  #close(key, ending) {
    const entry = this.#open.get(key)
    if (!entry) return
    this.#open.delete(key)
    const { session, shown, relaying: relayed } = entry
    this.link.tell('request', { session, time: Date.now(), asked: shown, ending: { ...ending, relayed } })
  }
}
