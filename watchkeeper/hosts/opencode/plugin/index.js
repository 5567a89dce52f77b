// Joins opencode to its watchkeeper supervisor. It holds no policy, and no fault of its own may reach a turn.
import { setTimeout as delay } from 'node:timers/promises'
import { PATIENCE_MS } from '../../plugin/patience.js'
import { modelName } from './api.js'
import { onEvent } from './events.js'
import { noteSystem } from './fixed.js'
import { Instance } from './instance.js'
import { keepSwitch } from './models.js'
import { opsOf } from './ops.js'
import { isOneOff, servedHome } from './process.js'
import { ignoreCalls, watchCalls } from './provider.js'
import { closeCutTurn, quit, spoke } from './turns.js'

// Raise it, here and in instance.py, whenever one side could not work with the other as it was.
const PROTOCOL = 3

// An opencode that the supervisor starts may have the plugin installed as well. Both then get the same client.
const JOINED = Symbol.for('watchkeeper.joined')

function hooksOf(instance, dialled) {
  const { gate, asides } = instance
  const loaded = async (id) => {
    const session = instance.session(id)
    await dialled()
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
      if (session.isAside) await asides.beforeStep(session, messages)
      else if (!session.compacting) await gate.beforeStep(session, messages)
    },

    'experimental.chat.system.transform': ({ sessionID }, { system }) => sessionID && noteSystem(instance.session(sessionID), system),

    async 'experimental.session.compacting'({ sessionID }) {
      const session = await loaded(sessionID)
      await (session.isAside ? asides.beforeStep(session) : gate.beforeCompaction(session))
    },

    'chat.params'(input, params) {
      const [session, isTitle] = [instance.session(input.sessionID), input.agent === 'title']
      session[isTitle ? 'titleCall' : 'call'] = { isTitle, model: modelName(input.model), price: input.model.cost }
      if (input.agent === 'compaction') session.compacting = false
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
  const dialled = link.open({
    hello: () => ({ pid: process.pid, version, directory, oneOff: isOneOff, protocol: PROTOCOL, loginUrl: loginUrl(input) }),
    ops: opsOf(instance),
    onUp() {
      watchCalls(instance)
      patience.reportMissed()
    },
    onDown() {
      ignoreCalls(instance)
      asides.abortAll()
      checks.abortAll()
    },
  })
  await Promise.race([dialled, delay(PATIENCE_MS, null, { ref: false })])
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
  let first
  // Work waits for this, or a turn that begins with the process would be ahead of the supervisor.
  const dialled = () => (first ??= connect(instance, input).catch(complain))
  const hooks = Object.fromEntries(Object.entries(hooksOf(instance, dialled)).map(([name, hook]) => [name, harmless(hook)]))
  // Not awaited: opencode answers no call until its plugins have loaded.
  if (!isOneOff) dialled().then(() => instance.asides.sweep()).catch(complain)
  return {
    ...hooks,
    async 'tool.execute.before'(call) {
      if (instance.session(call.sessionID).isAside) throw new Error('No tool runs while a brief is written.')
      await hooks['tool.execute.before'](call)
    },
    async dispose() {
      instance.quitting = true
      if (!instance.served) await harmless(() => instance.sessions.forEach(quit))()
      ignoreCalls(instance)
      instance.choices.close()
      instance.link.close()
    },
  }
}
