// Pushes session events to the supervisor as they happen, and reads those that came before.
// Events keep DSH's shape but lose their conversation text, so a long reply costs no more than a short one.
// Tool calls and their results keep only their ends, from which the supervisor tells whether they repeat.
// A title brings the prompt that it was made from, whose secrets it may hold in part.
// To-dos and a blocked goal bring their words, and so does a reply that may be a tool call in DSML.
// A turn's end brings the last that the model said in it.
import { createHash } from 'node:crypto'
import { running } from './background.js'
import { emptiedAtShutdown, isOurs } from './inbox.js'
import { markOf } from './notices.js'
import { died, firstUnseen, isQuit, isSubagent, lastTurn, modelName, ownEvents, peek, selection, usedTokens } from './runtime.js'
import { writtenSince } from './stored.js'

const KEPT_LINES = 50
const KEPT_CHARACTERS = 4000

const envelope = ({ id, source: { kind, movedFrom, withdrawn, round } }) => ({
  id,
  source: { kind, movedFrom, withdrawn, round },
})
const whole = (data) => data
const textsWith = (part, content = []) => content.filter(({ type, text }) => type === 'text' && text.includes(part))
const dispatch = ({ subCallId, name, content }) => ({ subCallId, name, content: textsWith('{"pending":true', content) })

/** The end of a text, behind a hash of the rest. */
function shortened(text) {
  const end = text.slice(-KEPT_CHARACTERS).split('\n').slice(-KEPT_LINES).join('\n')
  const rest = text.slice(0, text.length - end.length)
  return (rest && `${createHash('sha256').update(rest).digest('hex')}\n`) + end.toWellFormed()
}

const gist = (content) => [
  { type: 'text', text: shortened(content.map((block) => block.text ?? JSON.stringify(block)).join('\n')) },
]

function lastSaid(events, end) {
  for (let seq = end - 1; seq >= 0 && events[seq].type !== 'turn/start'; seq--) {
    const { type, data } = events[seq]
    const texts = type === 'assistant/message' ? textsWith('', data.message?.content).map(({ text }) => text) : []
    if (texts.join('').trim()) return texts.join('')
  }
  return ''
}

const SLIM = {
  'turn/start': whole,
  'turn/end': (data, events, seq) => ({ ...data, answer: lastSaid(events(), seq) }),
  'todo/write': whole,
  'model/selection': ({ provider, model }) => ({ provider, model }),
  'goal/change': ({ operation, goal }) => ({
    operation,
    goal: goal && { phase: goal.phase, blockedReason: goal.blockedReason },
  }),
  'session/title': ({ title, source, messageSeqs }, events) => ({
    title,
    source: { kind: source.kind },
    prompt: events()[messageSeqs[0]]?.data.content.filter(({ type }) => type === 'text'),
  }),
  'session/end-seed': ({ inherited }) => inherited && { inherited },
  'command/run': (data) => markOf({ type: 'command/run', data })[0] === 'stopped' && { name: data.name, args: data.args },
  'approval/asked': ({ id }) => ({ id }),
  'approval/decided': ({ id, outcome }) => ({ id, outcome }),
  'compaction/end': ({ error }) => ({ error }),
  'agent/inbox/spliced': (data) => ({ ...data, inserted: data.inserted.map(envelope) }),
  'user/message': (data) => isOurs(data) && envelope(data),
  'assistant/message': ({ turn, step, usage, interrupted, message, stream }) => ({
    turn,
    step,
    usage,
    interrupted,
    message: {
      source: { provider: message.source?.provider, model: message.source?.model },
      content: message.content
        .filter(({ type }) => type === 'tool-call')
        .map(({ type, id, name }) => ({ type, id, name }))
        .concat(textsWith('DSML', message.content)),
    },
    stream: stream
      .filter(({ chunk }) => chunk?.type === 'finish')
      .map(({ chunk }) => ({ chunk: { type: 'finish', reason: chunk.reason } })),
  }),
  'assistant/attempt': ({ stream }) => ({
    stream: stream.slice(0, 3).map(({ chunk }) => ({ chunk: { type: chunk?.type, usage: chunk?.usage } })),
  }),
  'tool/call': ({ callId, name, arguments: given }) => ({ callId, name, arguments: shortened(given) }),
  'tool/result': ({ message: { toolCallId, isError, content }, error }) => ({
    message: { toolCallId, isError, content: gist(content) },
    error,
  }),
  'tool/ptc-dispatch-start': dispatch,
  'tool/ptc-dispatch': dispatch,
}

function slim({ type, seq, time, data, surfaceOp = 'append' }, events) {
  if (!Object.hasOwn(SLIM, type) || surfaceOp !== 'append') return undefined
  try {
    const kept = SLIM[type](data, events, seq)
    return kept ? { type, seq, time, data: kept } : undefined
  } catch {
    return undefined // a shape from another DSH
  }
}

/** Whether DSH's exit is why the event cancels messages or an approval. */
function isShutdown({ events, cold }, event) {
  if (event.type !== 'approval/decided') return emptiedAtShutdown(events, event, cold)
  const next = events.slice(event.seq).find(({ type }) => type === 'step/start' || type === 'turn/end')
  return next?.type === 'turn/end' && died(next)
}

const cancels = ({ data }) => data.outcome === 'canceled' || data.outcome === 'cancelled'

// A crash can come between a session's first message and its turn.
const hasWork = ({ events }) => ownEvents(events).some(({ type }) => ['turn/start', 'agent/inbox/spliced'].includes(type))

export class Feed {
  /** By session id, for this connection: the first seq that was pushed, the next batch, and the last sending. */
  #lanes = new Map()
  #quitting = new WeakSet()
  #lastCalls = new WeakMap()

  constructor(dsh, link, retired, unwatched, spending, requests) {
    Object.assign(this, { dsh, link, retired, unwatched, spending, requests })
  }

  reset() {
    this.#lanes = new Map()
  }

  /** The sessions that have had work, and are loaded, unwatched, or written to after the time `since`. */
  async loaded({ since }) {
    const { dsh } = this
    if (since === null) this.unwatched.clear() // what came before the first watch is no news
    const loaded = dsh.agents.list().map((agent) => agent.session)
    const ids = loaded.filter((session) => !isSubagent(session) && lastTurn(dsh, session) > 0).map(({ id }) => id)
    const changed = since === null ? [] : [...(await writtenSince(dsh, since)), ...this.spending.payersSince(since)]
    for (const id of new Set([...changed, ...this.unwatched.all()])) {
      // One that cannot be read is reported when it next stirs.
      const found = !dsh.agents.get(id) && (await peek(dsh, id).catch(() => undefined))
      if (!found || isSubagent(found) || !hasWork(found)) continue
      this.retired.learn(id, found.events)
      ids.push(id)
    }
    return ids
  }

  /** The tool calls of a subagent's latest step in this turn, with their results. */
  lastCalls = (session) => this.#lastCalls.get(session) ?? []

  #noteCall(session, event) {
    if (['turn/start', 'assistant/message'].includes(event.type)) this.#lastCalls.set(session, [])
    const kept = ['tool/call', 'tool/result'].includes(event.type) && slim(event)
    if (kept) this.lastCalls(session).push(kept)
  }

  push(session, event) {
    if (isSubagent(session)) return this.#noteCall(session, event)
    if (event.type === 'turn/start') this.unwatched.set(session.id, true)
    if (event.type === 'turn/end' && event.data.reason.kind === 'completed') this.unwatched.set(session.id, false)
    if (!this.link.endpoint) return
    // Naming a blank session does not make it worth watching, nor does forking one.
    if (event.type === 'session/end-seed') return
    if (event.type === 'session/title' && !this.#lanes.has(session.id) && !lastTurn(this.dsh, session)) return
    if (event.type === 'model/selection' && !lastTurn(this.dsh, session)) return
    const kept = slim(event, () => session.snapshotEvents())
    if (!kept) return
    if (kept.type === 'compaction/end') kept.data.usedTokens = usedTokens(this.dsh, session)
    if (kept.type === 'turn/end') kept.data = { ...kept.data, running: this.#running(session.id) }
    if (cancels(kept)) kept.data.shutdown = this.#quitting.has(session)
    if (!this.#lanes.has(session.id)) this.#lanes.set(session.id, { from: event.seq, batch: [] })
    if (this.#lanes.get(session.id).batch.push(kept) === 1) setImmediate(() => this.drain(session.id))
  }

  /** The supervisor's log has that turn. */
  stored({ session: id, turn }) {
    const session = this.dsh.sessions.get(id)
    if (session && lastTurn(this.dsh, session) === turn) this.unwatched.set(id, false)
  }

  #running(id) {
    try {
      return running(this.dsh, id, this.retired.predecessors(id))
    } catch {
      return {} // the turn's end must be reported even so
    }
  }

  /** Resolves once all of the session's events so far are on the wire. */
  drain(id) {
    const lane = this.#lanes.get(id)
    if (!lane?.batch.length) return lane?.sent
    const events = lane.batch.splice(0)
    const send = async () => {
      // "Read" is a promise that the message is on disk.
      if (events.some(({ type }) => type === 'user/message')) await this.dsh.sessions.flush(this.dsh.sessions.get(id))
      if (this.#lanes.get(id) === lane) this.link.tell('events', { session: id, events })
    }
    // After a failed flush the supervisor starts over from the log, and so misses nothing.
    return (lane.sent = Promise.resolve(lane.sent)
      .then(send)
      .catch(() => this.link.hangUp()))
  }

  /** For each call of an agent's `cancel`, since DSH does not log why it empties an inbox or cancels an approval. */
  overhear(agent, cause) {
    if (isQuit(cause)) this.#quitting.add(agent.session)
  }

  /** From the cursor, or else the time `since`, to the first pushed event: in whole turns, with every inbox change. */
  async read({ session: id, cursor, since }) {
    const found = await peek(this.dsh, id)
    if (!found || isSubagent(found)) return { events: [], unseen: 0, subagent: Boolean(found) }
    if (!found.cold) await this.dsh.sessions.flush(this.dsh.sessions.get(id))
    const past = found.events.slice(0, this.#lanes.get(id)?.from)
    const unseen = Math.min(cursor ? firstUnseen(found.events, cursor, found.cold) : Infinity, past.length)
    const isOld = ({ seq, time }) => (cursor ? seq < unseen : time <= (since ?? Infinity))
    const start = past.findLastIndex((event) => event.type === 'turn/start' && isOld(event))
    const events = []
    for (const event of past) {
      const wanted = event.seq >= start || ['agent/inbox/spliced', 'session/title'].includes(event.type)
      const kept = wanted && slim(event, () => past)
      if (kept && cancels(kept)) kept.data.shutdown = isShutdown(found, event)
      if (kept) events.push(kept)
    }
    const { seq = -1, time = 0 } = past.at(-1) ?? {}
    this.retired.learn(id, found.events)
    const [[predecessor], successor] = [this.retired.predecessors(id), this.retired.successorOf(id)]
    if (cursor && !found.events.slice(unseen).some(({ type }) => type === 'turn/start')) this.unwatched.set(id, false)
    const unwatched = this.unwatched.has(id) && !this.#lanes.has(id)
    const now = { tip: { seq, time }, running: this.#running(id), calls: this.spending.after(id, cursor?.call ?? 0) }
    const requests = await this.requests.of(id, found.events)
    const agent = this.dsh.agents.get(id)
    const model = agent?.status === 'running' ? modelName(selection(this.dsh, agent)) : undefined
    return { directory: found.header.cwd, events, unseen, predecessor, successor, unwatched, requests, model, ...now }
  }
}
