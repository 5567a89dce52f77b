// Where each message of a session is, and safe ways to put one into its inbox or take one out.
import { died } from './runtime.js'

const OUR_PREFIX = 'wk-'
const SIGNS_OF_LIFE = ['turn/start', 'step/start', 'assistant/message']
const DELETED = {
  id: `${OUR_PREFIX}deleted`,
  role: 'user',
  content: [{ type: 'text', text: '[watchkeeper] A waiting message was deleted.' }],
  source: { kind: 'watchkeeper', withdrawn: true },
}

export const isOurs = (message) => message.id.startsWith(OUR_PREFIX)

export const isFromPerson = (message) => ['user', 'user-question-reply'].includes(message.source.kind)

export const waiting = (agent) => [...agent.inbox.nextStep, ...agent.inbox.nextTurn]

/** DSH empties the inbox when it quits, and logs that like a person's deletion. Only the silence after it tells. */
export function emptiedAtShutdown(events, { seq, data }, cold) {
  if (data.outcome !== 'canceled' || data.start !== 0 || data.inserted.length) return false
  for (let at = seq + 1; at < events.length; at++) {
    const { type, data: later } = events[at]
    if (type === 'session/end-seed') return true
    if (SIGNS_OF_LIFE.includes(type) || later.inserted?.length) return false
  }
  return cold
}

/** Breaks that silence if `act` deletes a message, or DSH's next end would make it look like a shutdown's doing. */
export function confirmingDeletions(agent, act) {
  const kept = () => waiting(agent).filter((each) => (isFromPerson(each) || isOurs(each)) && !each.source.withdrawn)
  const [before, result] = [kept().length, act()]
  if (kept().length < before) {
    agent.inbox.splice('next-step', 0, 0, [DELETED])
    agent.inbox.splice('next-step', 0, 1, [])
  }
  return result
}

/**
 * Replays a loaded session's log. `claimed` are on their way from the inbox to the history. `stranded` left the inbox
 * for nowhere because DSH died or quit, and the model has not answered since. `deleted` has the seq at which a person
 * last removed each.
 */
export function trace(session) {
  const events = session.snapshotEvents()
  const lists = { 'next-step': [], 'next-turn': [] }
  const [arrived, read, claimed, deleted] = [new Set(), new Set(), new Map(), new Map()]
  let stranded = new Map()
  for (const event of events) {
    const { type, data } = event
    if (type === 'agent/inbox/spliced') {
      const removed = lists[data.target].splice(data.start, data.removedCount ?? 0, ...data.inserted)
      const bound = !data.outcome ? claimed : emptiedAtShutdown(events, event, false) ? stranded : undefined
      for (const message of removed.filter(({ source }) => !source.withdrawn)) {
        if (bound) bound.set(message.id, { message, target: data.target })
        else deleted.set(message.id, event.seq)
      }
      for (const { id } of data.inserted) {
        arrived.add(id)
        for (const left of [claimed, stranded, deleted]) left.delete(id)
      }
    } else if (type === 'user/message') {
      read.add(data.id)
      claimed.delete(data.id)
    } else if (type === 'assistant/message') {
      stranded.clear()
    } else if (type === 'turn/end') {
      // What a step had claimed came before whatever still waited.
      const cut = [...claimed].map(([id, { message }]) => [id, { message, target: 'next-step' }])
      if (died(event)) stranded = new Map([...cut, ...stranded])
      claimed.clear()
    }
  }
  return { arrived, read, claimed, deleted, stranded: [...stranded.values()] }
}

/** What waits, and what `rescue` would put back. */
export const unread = (agent) => [...waiting(agent), ...trace(agent.session).stranded.map(({ message }) => message)]

/** Returns messages to the front of the inbox. A goal writes its round's prompt anew, so that one is dropped. */
export function putBack(agent, messages, target = 'next-step') {
  const present = new Set(waiting(agent).map(({ id }) => id))
  agent.inbox.splice(
    target,
    0,
    0,
    messages.filter(({ id, source }) => source.kind !== 'goal' && !present.has(id)),
  )
}

/** Puts back what a crash or shutdown dropped. */
export function rescue(agent) {
  for (const { message, target } of trace(agent.session).stranded.toReversed()) putBack(agent, [message], target)
}

/** For an agent that has just been loaded: a turn may start before the supervisor can put our messages in order. */
export function keepOursInOrder(agent) {
  if (waiting(agent).some(isOurs) && trace(agent.session).stranded.some(({ message }) => isOurs(message))) rescue(agent)
}

/** Removes a message, marked first so that the log tells this from a person's deletion. */
export function takeOut(agent, message) {
  agent.inbox.replace(message.id, { ...message, source: { ...message.source, withdrawn: true } })
  agent.inbox.remove(message.id)
  return message
}

/** Leaves these as our only waiting messages, in this order and ahead of index `end`. One that is in place stays. */
export function arrange(agent, ours, end) {
  const { inbox } = agent
  for (const message of ours.toReversed()) {
    const at = inbox.nextStep.findIndex(({ id }) => id === message.id)
    if (at >= end) takeOut(agent, message)
    if (at >= 0 && at < end) end = at
    else inbox.splice('next-step', end, 0, [message])
  }
  for (const message of waiting(agent))
    if (isOurs(message) && !ours.some(({ id }) => id === message.id)) takeOut(agent, message)
}

/** Starts a turn of an idle agent, if anything waits. Only adding a message does that, so one is added again. */
export function startTurn(agent) {
  const { inbox } = agent
  const last = inbox.nextStep.at(-1)
  // The first step claims its messages inside the call that wakes it, and would take a queued one too.
  const queued = [...inbox.splice('next-turn', 0, Infinity, [])]
  if (last) agent.steer(takeOut(agent, last))
  else if (queued.length) agent.followup(queued.shift())
  inbox.splice('next-turn', 0, 0, queued)
}
