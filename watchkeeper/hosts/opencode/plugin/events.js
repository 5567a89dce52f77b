// What each of opencode's events means for a session.
import { setTimeout as delay } from 'node:timers/promises'
import { removed } from './inbox.js'
import { errorBehind } from './provider.js'
import { becameBusy, becameIdle, compacted, replyCompleted } from './turns.js'

const OFFER_EVERY_MS = 1000

/**
 * opencode sleeps through any Retry-After. The supervisor says whether to end the turn and leave it to the rules.
 * It is asked for as long as the wait lasts, since it may come back, or a pause may end.
 */
async function offerRetry(session, root) {
  const { retry, instance } = session
  while (session.retry === retry && root.turn && !instance.quitting) {
    const question = { waitMs: Math.round(retry.next - Date.now()), subagent: root !== session }
    const handOver = await instance.gate.ask('retrying', root, question)
    if (handOver === true && session.retry === retry) return instance.gate.handOver(root, errorBehind(session, retry))
    await delay(OFFER_EVERY_MS, null, { ref: false })
  }
}

function statusChanged(session, { status }, root) {
  const waited = session.retry
  session.retry = status.type === 'retry' ? status : undefined
  if (session.isAside) return session.retry && session.instance.asides.retrying(session.id, status)
  if (!root.turn) return
  if (session.retry) {
    session.brokeAt = Date.now()
    session.instance.requests.withdraw(session, root)
    root.record('retrying', { due: Math.round(status.next), error: errorBehind(session, status) })
    offerRetry(session, root).catch(() => {})
  } else if (waited && status.type === 'busy') root.record('retrying')
}

/** Of a session that the person sees. */
const OWN = {
  'session.status': (session, { status }) => ({ idle: becameIdle, busy: becameBusy })[status.type]?.(session),
  'session.compacted': compacted,
  'session.updated': (session) => session.journal.entries.length && session.recordTitle(),
  'todo.updated': (session, { todos }) => session.record('todos', { replyId: session.replying }, { todos }),
  'message.removed': (session, { messageID }) => removed(session, messageID),
  'message.part.removed': (session, { messageID }) => removed(session, messageID),
}

/** Of a subagent's too. */
const ANY = {
  'session.status': statusChanged,
  'session.updated': (session, { info }) => (session.info = info),
  'session.error': (session, { error }) => (session.error = error),
  'message.updated'(session, { info }) {
    if (info.role !== 'assistant') return
    if (!info.time.completed) {
      if (session.replying !== info.id) session.error = undefined
      return (session.replying = info.id)
    }
    session.replying = undefined
    return replyCompleted(session, info)
  },
  'permission.asked': (session, asked, root) => session.instance.requests.opened(root, asked),
  'question.asked': (session, asked, root) => session.instance.requests.opened(root, asked),
  'permission.replied': ({ instance }, { requestID, reply }) => instance.requests.closed(requestID, { reply }),
  'question.replied': ({ instance }, { requestID, answers }) => instance.requests.closed(requestID, { answers }),
  'question.rejected': ({ instance }, { requestID }) => instance.requests.closed(requestID, {}),
}

export async function onEvent(instance, { type, properties }) {
  const id = properties?.sessionID
  if (!id || instance.quitting) return
  if (type === 'session.deleted') return instance.forget(id)
  const session = instance.session(id)
  if (type === 'session.created') session.info ??= properties.info
  if (type.startsWith('message.part.') && (properties.delta || properties.part?.messageID === session.replying)) {
    instance.asides.moved(id)
    if (session.turn) session.turn.movedAt = Date.now()
  }
  if (type === 'message.part.updated' && session.turn?.passed.has(properties.part.messageID))
    session.turn.parts.set(properties.part.id, properties.part)
  if (type === 'message.part.updated' && properties.part.type === 'compaction' && session.turn) session.turn.compacts = true
  if (type === 'message.part.removed') session.turn?.parts.delete(properties.partID)
  if (type === 'message.updated' && properties.info.role === 'assistant' && session.turn) session.turn.reply = properties.info
  if (!OWN[type] && !ANY[type]) return
  await session.inOrder(async () => {
    const root = await session.root()
    await ANY[type]?.(session, properties, root)
    if (root === session) await OWN[type]?.(session, properties)
  })
}
