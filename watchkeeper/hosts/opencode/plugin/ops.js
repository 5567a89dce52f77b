// What the supervisor may ask of an instance.
import { failure } from './api.js'
import { compact, dropImages } from './history.js'
import { say, setInbox } from './inbox.js'
import { changedSince } from './journal.js'
import { partsOf } from './messages.js'
import { selectModel } from './models.js'
import { createSuccessor } from './successor.js'
import { withTexts } from './texts.js'
import { closeCutTurn, cut } from './turns.js'

/** These take their turn among the session's events. */
const IN_ORDER = {
  setInbox,
  selectModel,
  createSuccessor,
  dropImages: (session, args) => session.once(args.id, () => dropImages(session, args)),

  /** `cut` is the turn that the supervisor has found to be without an opencode to run it. */
  async read(session, { cut: turn }) {
    const { journal } = session
    await session.load()
    if (turn && journal.last('start').turn === turn) await closeCutTurn(session)
    journal.markHeard()
    const model = session.turn ? await session.model(await session.messages()) : undefined
    return { entries: await withTexts(session, journal.entries), title: session.info.title, model }
  },

  async notice(session, { id, about, text, successor }) {
    await session.load()
    if (about === 'stop') session.brokenAt = undefined
    // The takeover says the same, but may come later.
    if (successor && !session.journal.all('retired').some((entry) => entry.successor === successor))
      session.record('retired', { successor })
    await say(session, id, text)
  },

  reopen: (session) => void (session.successor && session.record('reopened')),
  goesOn: (session) => Boolean(session.turn || session.expected),

  async probe(session) {
    const { turn, replying, brokeAt = 0 } = session
    await session.load()
    const reply = replying && (await session.api.find(`${session.url}/message/${replying}`))
    // The tools of an attempt that broke stay "running" through the next one.
    const inTool = reply && partsOf(reply, 'tool').some(({ state }) => state.status === 'running' && state.time.start > brokeAt)
    return { quietMs: turn ? Date.now() - turn.movedAt : 0, excused: Boolean(inTool || reply?.info.summary) }
  },
}

const AT_ONCE = {
  compact: (session, { id }) => session.once(id, () => compact(session)),
  askModel: (session, args) => session.instance.asides.ask(session, args),
  runCommand: (session, args) => session.instance.checks.run(session, args),
  answer: (session, args) => session.instance.requests.answer(args),
  async cancelTurn(session, { turn, quietMs }) {
    const now = await IN_ORDER.probe(session)
    if (session.turn?.number !== turn) return
    if (now.excused || now.quietMs < quietMs) return now
    await cut(session, 'cancel')
  },
  stop: async (session) => void (await session.abort()),

  /**
   * Any instance can say this of any session. It must not ask opencode about one of another directory, since that opens
   * an instance there in this process, with all of that project's plugins and servers.
   */
  async locate(session) {
    const { instance, journal } = session
    let info = { directory: journal.directory }
    if (info.directory === instance.directory) info = await session.api.find(session.url)
    else if (!info.directory) info = (await instance.listSessions()).find(({ id }) => id === session.id)
    if (!info) return null
    const start = journal.last('start')
    const open = journal.last('start', 'end') === start
    const runner = start && open && !session.turn ? { turn: start.turn, pid: start.pid, time: start.time } : undefined
    return { directory: info.directory, subagent: Boolean(info.parentID), served: start?.served, runner }
  },

  async model(session) {
    await session.load()
    return session.model(await session.messages())
  },

  async rules(session) {
    const { permission = [] } = await session.load()
    const agent = await session.instance.catalog.agent(session.settings(await session.messages()).agent)
    if (!agent) throw failure('agent', "opencode no longer has the session's agent.")
    return [...agent.permission, ...permission]
  },

  async history(session) {
    const [{ directory }, messages] = [await session.load(), await session.messages()]
    const withoutBytes = (key, value) => (key === 'url' || key === 'attachments' ? undefined : value)
    return {
      directory,
      messages: JSON.parse(JSON.stringify(messages, withoutBytes)),
      entries: session.journal.entries.filter(({ type }) => ['start', 'end', 'retired'].includes(type)),
    }
  },
}

export function opsOf(instance) {
  const { api, catalog } = instance
  // The answer follows the entries for all that the call has caused.
  const ofSession = (work) => async (args) => {
    const session = instance.session(args.session)
    try {
      await instance.eventsSoFar()
      return await work(session, args)
    } finally {
      await instance.eventsSoFar()
      await session.inOrder(() => {})
    }
  }
  const inOrder = (work) => ofSession((session, args) => session.inOrder(() => work(session, args)))
  const wrapped = (ops, wrap) => Object.fromEntries(Object.entries(ops).map(([name, work]) => [name, wrap(work)]))
  return {
    ...wrapped(IN_ORDER, inOrder),
    ...wrapped(AT_ONCE, ofSession),
    ping: () => true,
    atRest: () => !instance.sessions.some(({ busy }) => busy),
    catalog: () => catalog.read(),
    changed: ({ since }) => [...new Set([...instance.touched, ...changedSince(since)])],
    open: ({ title, agent }) => instance.createSession({ title: title || undefined, agent: agent ?? undefined }),
    enter: async ({ directory }) => instance.served && Boolean(await api.get('/agent', { directory })),
    agents: async () =>
      (await api.get('/agent')).filter(({ mode, hidden }) => mode !== 'subagent' && !hidden).map(({ name }) => name),
    commands: async () => (await api.get('/command')).map(({ name }) => name),
    abortCall: (args) => instance.asides.abort(args),
    abortCommand: (args) => instance.checks.abort(args),
  }
}
