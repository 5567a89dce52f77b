// Joins opencode to its watchkeeper supervisor. It holds no policy, and no fault of its own may reach a turn.
import { isAside } from './aside.js'
import { offerRetry, onEvent } from './events.js'
import { noteSystem } from './fixed.js'
import { Instance, servedHome } from './instance.js'
import { keepSwitch } from './models.js'
import { opsOf } from './ops.js'
import { ignoreRefusals, noteRefusals } from './refusals.js'
import { closeCutTurn, quit, spoke } from './turns.js'

// Raise it, here and in instance.py, whenever one side could not work with the other as it was.
const PROTOCOL = 2

// An opencode that the supervisor starts may have the plugin installed as well. Both then get the same client.
const JOINED = Symbol.for('watchkeeper.joined')

function hooksOf(instance) {
  const { gate, asides } = instance
  const loaded = async (id) => {
    const session = instance.session(id)
    await session.root()
    return session
  }
  return {
    event: ({ event }) => onEvent(instance, event),

    async 'chat.message'({ sessionID }, { message, parts }) {
      const planted = instance.planted.get(message.id)
      if (instance.planted.delete(message.id)) return parts.push(...planted)
      const session = await loaded(sessionID)
      if (session.info.parentID) return
      instance.inView = sessionID
      await session.inOrder(async () => {
        await closeCutTurn(session)
        keepSwitch(session, message)
        spoke(session, { info: message, parts })
      })
    },

    async 'experimental.chat.messages.transform'(_, { messages }) {
      if (!messages.length) return
      const session = await loaded(messages[0].info.sessionID)
      if (isAside(session.info)) await asides.beforeStep(session, messages)
      else if (!session.compacting) await gate.beforeStep(session, messages)
    },

    'experimental.chat.system.transform': ({ sessionID }, { system }) => sessionID && noteSystem(instance.session(sessionID), system),

    async 'experimental.session.compacting'({ sessionID }) {
      const session = await loaded(sessionID)
      await (isAside(session.info) ? asides.beforeStep(session) : gate.beforeCompaction(session))
    },

    'chat.params'(input, params) {
      if (input.agent === 'compaction') instance.session(input.sessionID).compacting = false
      asides.setParams(input, params)
    },

    'chat.headers': (input, output) => asides.setHeaders(input, output),
    'tool.execute.before': async ({ sessionID }) => gate.beforeTool(await loaded(sessionID)),
  }
}

/** Only of the opencode that we started: its password is in no file. */
function loginUrl({ serverUrl }) {
  const { OPENCODE_SERVER_USERNAME: username = 'opencode', OPENCODE_SERVER_PASSWORD: password } = process.env
  const token = Buffer.from(`${username}:${password}`).toString('base64')
  return servedHome && new URL(`/?auth_token=${encodeURIComponent(token)}`, serverUrl).href
}

async function connect(instance, input) {
  const { api, link, patience, asides, checks, directory } = instance
  // The keys must be known before anything is sent.
  const [{ version }] = await Promise.all([api.get('/global/health'), instance.catalog.read()])
  link.open({
    hello: () => ({ pid: process.pid, version, directory, protocol: PROTOCOL, loginUrl: loginUrl(input) }),
    ops: opsOf(instance),
    onUp() {
      noteRefusals(instance)
      patience.reportMissed()
      for (const session of instance.sessions) offerRetry(session).catch(() => {})
    },
    onDown() {
      ignoreRefusals(instance)
      asides.abortAll()
      checks.abortAll()
    },
  })
  await asides.sweep()
}

export function join(input, home) {
  if (input.client[JOINED] || (servedHome ?? home) !== home) return {}
  input.client[JOINED] = true
  const instance = new Instance(input, home)
  const complain = (error) => {
    if (error?.code === 'missing') return
    const entry = { service: 'watchkeeper', level: 'error', message: `watchkeeper: ${error?.stack ?? error}` }
    instance.api.post('/log', entry).catch(() => {})
  }
  const harmless = (hook) => async (...args) => {
    try {
      await hook(...args)
    } catch (error) {
      complain(error)
    }
  }
  const hooks = Object.fromEntries(Object.entries(hooksOf(instance)).map(([name, hook]) => [name, harmless(hook)]))
  // Not awaited: opencode answers no call until its plugins have loaded.
  connect(instance, input).catch(complain)
  return {
    ...hooks,
    async 'tool.execute.before'(call) {
      const { info } = instance.session(call.sessionID)
      if (info && isAside(info)) throw new Error('No tool runs while a brief is written.')
      await hooks['tool.execute.before'](call)
    },
    async dispose() {
      instance.quitting = true
      if (!instance.served) await harmless(() => instance.sessions.forEach(quit))()
      ignoreRefusals(instance)
      instance.link.close()
    },
  }
}
