// Writes a session's turns and steps into its journal, from opencode's events. Call these in the session's order.
import { modelName } from './api.js'
import { brokeOff, isAssistant, isCompaction, isStep, isUser, partsOf, shown, usedBy } from './messages.js'
import { isOneOff } from './process.js'
import { answerIn } from './texts.js'

const ABORTED = 'MessageAbortedError'
const usageOf = ({ id, tokens, cost, ...info }) => ({ id, model: modelName(info), tokens, cost })
const wasCut = ({ state }) => ['pending', 'running'].includes(state.status) || state.metadata?.interrupted

export async function beginTurn(session) {
  if (session.turn) return session.turn
  await closeCutTurn(session)
  const { served, link } = session.instance
  const number = (session.journal.last('start')?.turn ?? 0) + 1
  const [byPerson, unwatched] = [session.expected === 'person', !link.endpoint]
  session.recordTitle()
  session.record('start', { turn: number, byPerson, unwatched, pid: process.pid, served, oneOff: isOneOff })
  session.expected = undefined
  // `passed` has the replies that got past the gate, and `finished` those of them that have been recorded.
  // `parts` has those of the reply under way, from events, since a call to opencode takes several milliseconds.
  return (session.turn = { number, passed: new Set(), finished: new Set(), parts: new Map(), movedAt: Date.now() })
}

/** Of a reply that is complete. Both its event and the next step's gate bring it, and either may be first. */
export function finishStep(session, message) {
  const { turn } = session
  const { id, finish } = message.info
  if (!turn?.passed.has(id) || turn.finished.has(id) || !partsOf(message, 'step-finish').length) return
  turn.finished.add(id)
  turn.lastStep = message
  if (brokeOff(message)) return session.record('spent', { purpose: 'other', ...usageOf(message.info) })
  if (answerIn(message)) turn.answer = { id, text: answerIn(message) }
  const tools = partsOf(message, 'tool').map(({ tool }) => tool)
  session.record('step', { turn: turn.number, step: turn.passed.size, finish, tools, ...usageOf(message.info) })
}

export async function replyCompleted(session, info) {
  const root = await session.root()
  if (root === session && !info.summary) {
    const parts = [...(session.turn?.parts.values() ?? [])].filter(({ messageID }) => messageID === info.id)
    for (const { id } of parts) session.turn.parts.delete(id)
    return finishStep(session, { info, parts })
  }
  if (!info.finish || session.counted === info.id) return
  session.counted = info.id
  const purpose = session.isAside ? 'brief' : info.summary ? 'compaction' : 'subagent'
  root.record('spent', { purpose, ...usageOf(info) })
}

export async function compacted(session) {
  session.record('compacted', { used: usedBy(shown(await session.messages())) })
}

/** A reply or a compaction that never got past the gate would make the messages before it look answered. */
async function dropUnbegun(session, messages, passed) {
  const reply = messages.findLast(isAssistant)
  if (reply && isStep(reply) && !reply.parts.length && !passed(reply.info.id) && isOfTurn(session, reply))
    await session.withdraw(reply)
  const request = messages.findLast(isCompaction)
  if (request && isOfTurn(session, request) && !messages.some(({ info }) => info.parentID === request.info.id))
    await session.withdraw(request)
}

export const isOfTurn = (session, { info }) => info.time.created >= (session.journal.last('end')?.time ?? 0)

/** The turn's last message, if it simply ended with an answer. Then the events have told all that there is to read. */
function plainEnd({ turn: { reply, lastStep, endedBy, compacts }, error }) {
  const isPlain = reply?.finish === 'stop' && reply.id === lastStep?.info.id && !(reply.error || error || endedBy || compacts)
  return isPlain ? [lastStep] : undefined
}

async function endTurn(session) {
  const { turn, error } = session
  const hasPassed = ({ info }) => turn.passed.has(info.id)
  const messages = plainEnd(session) ?? (await session.recentMessages(hasPassed))
  const last = messages.findLast(hasPassed)
  if (last) finishStep(session, last)
  await dropUnbegun(session, messages, (id) => turn.passed.has(id))
  const summary = messages.findLast((message) => isAssistant(message) && isOfTurn(session, message))?.info
  if (session.turn !== turn) return
  recordEnd(session, {
    error: turn.error ?? last?.info.error ?? (summary?.summary ? summary.error : undefined) ?? error,
    replyId: summary?.id,
    finish: last?.info.finish,
    calledTools: !partsOf(last, 'tool').every(wasCut), // opencode does not go on for those of an attempt that broke
    openTools: partsOf(last, 'tool').filter(wasCut).map(({ tool }) => tool),
    silent: !last?.parts.some(({ type }) => !type.startsWith('step-')),
  })
}

function recordEnd(session, how) {
  const { number, endedBy, answer } = session.turn
  session.instance.requests.forget(session)
  session.turn = undefined
  session.record('end', { turn: number, by: endedBy, answerId: answer?.id, ...how }, { answer: answer?.text })
  const broke = endedBy ? endedBy !== 'nothing-left' : how.finish === 'length' || (how.error && how.error.name !== ABORTED)
  session.brokenAt = broke ? session.journal.last('end').seq : undefined
}

/** An `opencode run` that we have stopped would pass for a success. */
function tellShell({ id }) {
  process.stderr.write(`watchkeeper ended this turn. \`watchkeeper why ${id.slice(-8)}\` says why.\n`)
  process.exitCode = 1
}

/** The person closes their opencode, which answers no more calls. That stops whatever work has more to do. */
export function quit(session) {
  const { turn, journal } = session
  if (turn) recordEnd(session, { error: turn.error ?? turn.reply?.error, replyId: turn.reply?.id, finish: turn.reply?.finish })
  const wasBroken = session.brokenAt && session.brokenAt === journal.last('start', 'end', 'stop', 'retired')?.seq
  if (isOneOff && wasBroken && journal.last('end').by === 'hold') tellShell(session)
  else if (wasBroken || session.instance.checks.runsIn(session)) session.record('stop')
}

/** Ends the turn that the journal shows as open, when the opencode that ran it has gone. */
export async function closeCutTurn(session) {
  const { journal } = session
  const start = journal.last('start', 'end')
  if (session.turn || start?.type !== 'start') return
  const passed = journal.last('pass')?.message
  const messages = await session.messages()
  if (!session.busy) await dropUnbegun(session, messages, (id) => id === passed)
  const last = messages.find(({ info }) => info.id === passed && info.time.created >= start.time - 1000)
  const openTools = partsOf(last, 'tool').filter(wasCut).map(({ tool }) => tool)
  // Ctrl-C is how a person stops an `opencode run`, and it leaves no more trace than a kill.
  session.record('end', { turn: start.turn, by: start.oneOff ? undefined : 'death', openTools })
}

export async function becameBusy(session) {
  // A manual compaction and the person's own shell command are no turns. Any other begins at its gate at the latest.
  if (session.expected) await beginTurn(session)
  session.busy = true
}

export async function becameIdle(session) {
  // A failure is followed by two of these, and the first comes before the reply is stored.
  if (session.error && session.replying) return
  const wasBusy = session.busy
  Object.assign(session, { busy: false, compacting: false, replying: undefined })
  if (session.turn) await endTurn(session)
  else if (!wasBusy && !session.cancelling) session.record('stop')
  // What was sent in mid-turn has been read, or else waits for the next prompt.
  Object.assign(session, { error: undefined, expected: undefined })
}

/** Ends the open turn, and has its end say why. */
export async function cut(session, endedBy, error) {
  if (session.turn) Object.assign(session.turn, { endedBy, error })
  session.cancelling = true
  try {
    await session.abort()
  } finally {
    await session.instance.eventsSoFar()
    await session.inOrder(() => (session.cancelling = false))
  }
}

export function spoke(session, message) {
  const isPersons = isUser(message) && message.parts.some((part) => !part.synthetic)
  if (!session.turn) session.expected = isPersons ? 'person' : 'other'
  if (!isPersons) return
  session.recordTitle(message)
  session.record('spoke')
}
