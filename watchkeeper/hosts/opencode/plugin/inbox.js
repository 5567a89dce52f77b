// Makes the declared messages wait in a session. Every step looks first, so doing it again changes nothing.
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { failure } from './api.js'
import { dropLeftovers } from './leftovers.js'
import { contentOf, hasContent, isAssistant, isStep, markOf, originOf, ourId, unansweredBy, waitingIn } from './messages.js'
import { closeCutTurn, isOfTurn } from './turns.js'

const NOT_TAKEN = 'opencode could not take the message, or an image in it.'

const movedOn = (why) => failure('not-now', why)

/** A line that the TUI shows and the model is never given. */
export async function say(session, id, text) {
  // Any new message would make the person's /undo final.
  if (session.info.revert) return void (await session.api.post('/tui/show-toast', { message: text, variant: 'info' }))
  const messages = await session.messages()
  if (!messages.some((message) => markOf(message)?.id === id))
    await session.store(session.settings(messages), [{ type: 'text', text, ignored: true }], { id, kind: 'notice' })
}

/** Archiving is a stop the first time that it is in our way. */
export function requireUnarchived(session) {
  const { archived } = session.info.time
  if (!archived) return
  if (session.journal.all('stop').some((stop) => stop.archived === archived))
    throw failure('archived', 'The session is archived.')
  session.record('stop', { archived })
  throw movedOn('The session was archived.')
}

async function requireUnstopped(session, { messages, cursor, sources, takesOver, sourceCursor }) {
  if (session.journal.last('start', 'stop')?.seq > cursor) throw movedOn('The session has moved on.')
  requireUnarchived(session)
  if (!takesOver) return
  const old = session.instance.session(takesOver)
  const latest = old.journal.last('stop')?.seq
  const stop = latest > sourceCursor ? latest : (await old.load()).time.archived
  if (!stop || session.journal.all('stop').some(({ inherited }) => inherited === stop)) return
  const retired = sources.map((id) => session.instance.session(id)).filter(({ successor }) => successor)
  const histories = await Promise.all([session, old, ...retired].map((each) => each.messages()))
  if (!messages.length && !histories.flatMap(waitingIn).length) return
  session.record('stop', { inherited: stop })
  throw movedOn('The session before this one was stopped.')
}

async function partsFor({ text, attachments = [] }, session, model) {
  const { home, catalog } = session.instance
  if (!text && !attachments.length) throw failure('empty', 'The message is empty.')
  const parts = text ? [{ type: 'text', text }] : []
  for (const { digest, name, image_type: mime } of attachments) {
    const path = join(home, 'attachments', digest)
    const [bytes, metadata] = [await readFile(path), { attached: `${name}, kept at ${path}` }]
    if (mime && (await catalog.find(model))?.seesImages === false) throw failure('blind', `${model} cannot see images.`)
    if (mime) parts.push({ type: 'file', mime, filename: name, url: `data:${mime};base64,${bytes.toString('base64')}` })
    parts.push({ type: 'text', text: `[Attached: ${metadata.attached}]`, synthetic: true, metadata })
  }
  return parts
}

/** Ours in the declared order, and everyone else's where they are. A new one goes before the next that waits. */
function arranged(waiting, declared) {
  const stored = new Map(waiting.map((message) => [ourId(message), message]))
  const rest = declared.map((message) => stored.get(message.id) ?? message)
  const order = []
  for (const message of waiting) {
    if (!ourId(message)) order.push(message)
    if (rest.includes(message)) order.push(...rest.splice(0, rest.indexOf(message) + 1))
  }
  return [...order, ...rest]
}

function copy(message, session, settings) {
  const mark = markOf(message) ?? { id: message.info.id, kind: 'moved' }
  return session.store(ourId(message) ? settings : { ...settings, agent: message.info.agent }, contentOf(message), mark)
}

/** Messages are in the order of their storing, so all behind the first that is out of place are stored again. */
async function arrange(session, history, declared) {
  const [waiting, settings, refused] = [waitingIn(history), session.settings(history), {}]
  const order = arranged(waiting, declared)
  const kept = waiting.filter((message) => order.includes(message))
  const inPlace = order.findIndex((message, index) => message !== kept[index])
  const again = inPlace < 0 ? [] : order.slice(inPlace)
  for (const message of waiting) if (!kept.includes(message)) await session.withdraw(message)
  for (const message of again) {
    if (message.info) {
      await copy(message, session, settings)
      await session.withdraw(message)
    } else {
      try {
        const parts = await partsFor(message, session, await session.model(history))
        await session.store(settings, parts, { id: message.id, kind: message.kind })
      } catch (error) {
        if (!['empty', 'blind', 'ENOENT', '400'].includes(error.code)) throw error
        refused[message.id] = error.code === '400' ? NOT_TAKEN : error.message
      }
    }
  }
  return refused
}

/** The history, without what a crash has left in it. */
async function mended(session) {
  await session.load()
  await closeCutTurn(session)
  const history = await session.messages()
  await dropLeftovers(session, history)
  return history
}

/** A deletion names only opencode's id. */
function recordPlaces(session, history) {
  const placed = new Set(session.journal.all('placed').map(({ message }) => message))
  for (const message of waitingIn(history).filter(ourId))
    if (!placed.has(message.info.id)) session.record('placed', { id: ourId(message), message: message.info.id })
}

async function moveFrom(source, session) {
  const history = await session.messages()
  for (const message of waitingIn(await mended(source))) {
    if (!ourId(message) && !history.some((here) => originOf(here) === originOf(message)))
      await copy(message, session, session.settings(history))
    await source.withdraw(message)
  }
}

/** A step that was held is complete and empty, until the end of its turn takes it out. */
function hasNotPassed(session, reply) {
  const wasHeld = isStep(reply) && !reply.parts.length && isOfTurn(session, reply)
  return session.turn && !session.turn.passed.has(reply.info.id) && (!reply.info.time.completed || wasHeld)
}

/** Where ours are. A step that waits at the gate has loaded some, and will read them or leave them. */
function whereabouts(session, history) {
  const reply = history.findLast(isAssistant)
  const atGate = reply && hasNotPassed(session, reply) && reply
  const waiting = waitingIn(history)
  const before = history.findLast((message) => isAssistant(message) && message !== atGate)
  const claimed = atGate ? unansweredBy(before, history).filter((message) => !waiting.includes(message)) : []
  const read = history.filter((message) => hasContent(message) && ![...waiting, ...claimed].includes(message))
  const ids = (messages) => messages.map(ourId).filter(Boolean)
  const everRead = session.journal.all('pass').flatMap((entry) => entry.read)
  return { waiting: ids(waiting), claimed: ids(claimed), read: [...ids(read), ...everRead] }
}

export async function setInbox(session, effect) {
  const { instance } = session
  const { messages: declared, wake, sources, takesOver } = effect
  let history = await mended(session)
  if (wake && (declared.length || sources.length || waitingIn(history).length)) await requireUnstopped(session, effect)
  if (takesOver && !session.journal.last('succeeds')) {
    instance.session(takesOver).record('retired', { successor: session.id })
    session.record('succeeds', { predecessor: takesOver })
  }
  const { claimed, read } = whereabouts(session, history)
  const deleted = session.journal.all('removed').filter(({ seq }) => seq > effect.cursor)
  const gone = [...claimed, ...read, ...deleted.map(({ id }) => id)]
  const refused = await arrange(session, history, declared.filter(({ id }) => !gone.includes(id)))
  for (const source of sources.map((id) => instance.session(id)))
    if (source.successor) await source.inOrder(() => moveFrom(source, session))

  history = await session.messages()
  recordPlaces(session, history)
  if (effect.show) await instance.moveView(takesOver, session.id)
  const woke = wake && !session.turn && waitingIn(history).length > 0
  if (woke) await session.wake(history)
  const now = whereabouts(session, history)
  return { ...now, read: declared.map(({ id }) => id).filter((id) => now.read.includes(id)), refused, woke }
}

/** A message of ours has gone, and we did not take it out. */
export function removed(session, messageID) {
  const { journal } = session
  const { id } = journal.all('placed').find(({ message }) => message === messageID) ?? {}
  if (!id || session.withdrawn.has(messageID) || journal.all('pass').some(({ read }) => read.includes(id))) return
  session.withdrawn.add(messageID)
  session.record('removed', { id })
}
