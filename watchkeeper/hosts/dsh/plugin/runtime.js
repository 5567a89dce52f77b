// DSH's services, and the few questions that every other module asks of them.
import { statSync } from 'node:fs'

// Looked up on use rather than injected: a DSH that lacks one still connects, and can be told what it lacks.
const NEEDS = [
  'agentDefaultModel.currentSelection',
  'agentPresets.list',
  'agentPresets.serviceFor',
  'agents.get',
  'agents.list',
  'attachments.fileHostPath',
  'attachments.imageHostPath',
  'attachments.saveFileStream',
  'attachments.saveImages',
  'commands.execute',
  'commands.list',
  'commands.register',
  'credentials.listRecords',
  'credentials.readRecord',
  'credentials.resolve',
  'goals.create',
  'goals.disarm',
  'goals.pause',
  'goals.resume',
  'llm.resolveCallConfig',
  'llm.resolveModelInfo',
  'llm.stream',
  'permissionPresets.current',
  'permissionPresets.set',
  'sessionController.agents.selectForNextRequest',
  'sessionController.agents.selectionFor',
  'sessionController.cancel',
  'sessionController.create',
  'sessionController.rename',
  'sessionController.resolveAgent',
  'sessionPersistence.locate',
  'sessionProjections.stateOf',
  'sessionQuery.observeSession',
  'sessions.flush',
  'settings.describe',
  'systemPrompt.section',
  'tokenMeter.measure',
  'userQuestions.answer',
  'workingDirectory.set',
  'workspaceRegistry.create',
]

export const services = (ctx) => new Proxy({}, { get: (_, name) => ctx.get(name) })

export const missing = (dsh) =>
  NEEDS.filter((path) => typeof path.split('.').reduce((at, key) => at?.[key], dsh) !== 'function')

export const failure = (code, message) => Object.assign(new Error(message), { code })

export const isDirectory = (path) => statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false

export const isSubagent = (session) => session.header.origin === 'subagent'

/** The id of the session that a subagent, or the subagent that started it, was started by. */
export function topOf(dsh, session) {
  const parent = dsh.sessions.get(session.header.parentSession)
  return parent && isSubagent(parent) ? topOf(dsh, parent) : session.header.parentSession
}

export const modelName = ({ provider, model }) => `${provider}/${model}`

export const routeOf = (name) => ({ provider: name.split('/', 1)[0], model: name.slice(name.indexOf('/') + 1) })

/** Whether DSH's own DeepSeek adapter serves this provider, and not the general one. */
export const isDeepSeek = (dsh, provider) =>
  dsh.llm.adapters?.get(provider)?.adapter.constructor.name === 'DeepSeekAdapter'

export const selection = (dsh, agent) => dsh.sessionController.agents.selectionFor(agent).current

export const lastTurn = (dsh, session) => dsh.sessionProjections.stateOf(session, 'turnBoundary').lastTurn

export const usedTokens = (dsh, session) => dsh.tokenMeter.measure(session).totalTokens

/** A session without a parent is cancelled by one only when DSH is quitting. */
export const isQuit = (cause) => ['disposed', 'parent'].includes(cause?.kind)

/** Whether this is the end of a turn that DSH's death or exit cut. */
export const died = ({ data: { reason } }) => reason.kind === 'interrupted' || isQuit(reason.reason)

/** The first seq that the supervisor has not seen. A crash can lose a log's end, whose seqs are then used again. */
export function firstUnseen(events, cursor, cold = false) {
  if (!cursor) return 0
  if (events[cursor.seq]?.time === cursor.time) return cursor.seq + 1
  // What came since this DSH loaded the session is after that crash, whatever the clock said.
  const older = cold ? events : events.slice(0, events.findLastIndex(({ type }) => type === 'session/end-seed') + 1)
  // From the end, since all that came before the clock was set back looks later.
  return older.findLastIndex(({ time }, seq) => seq < cursor.seq && time <= cursor.time) + 1
}

/** A fork begins with a copy of its parent's events. */
export const ownEvents = (events) =>
  events.slice(events.findLastIndex(({ type, data }) => type === 'session/end-seed' && data.inherited) + 1)

/** The session's agent, loaded if it was cold. Loading starts no turn. */
export async function load(dsh, id) {
  const { agent, error } = await dsh.sessionController.resolveAgent(id)
  if (!agent) throw error
  return agent
}

/** DSH would make a missing directory again, empty, and let the agent work there. */
export function requireProject({ cwd }) {
  if (cwd && !isDirectory(cwd)) throw failure('directory', `Its directory ${cwd} has been moved or deleted.`)
}

/** A session's header and events without loading it, or undefined if there is none. A crashed turn reads as closed. */
export async function peek(dsh, id, projectionMode = 'none') {
  let seen
  try {
    seen = await dsh.sessionQuery.observeSession(id, { projectionMode })
  } catch (error) {
    if (error.code === 'SESSION_QUERY_SESSION_NOT_FOUND') return undefined
    throw error
  }
  const found = {
    header: seen.header,
    events: seen.events,
    cold: seen.source !== 'live',
    values: seen.projections?.values,
  }
  seen[Symbol.dispose]()
  return found
}
