// Makes a session's inbox what the supervisor declares. It looks at the log first, so making it again changes nothing.
import { createReadStream, existsSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { arrange, isFromPerson, isOurs, rescue, startTurn, takeOut, trace, unread, waiting } from './inbox.js'
import { failure, firstUnseen, load, requireProject, selection } from './runtime.js'
import { isArchived } from './stops.js'

// These tell a model about its own session, and would mislead another.
const STAYS = ['goal', 'user-approval', 'working-directory', 'plan-mode', 'model-selection', 'agent-instructions']

async function compose(dsh, home, agent, { id, kind, text = '', attachments: stored = [] }) {
  const attachments = stored.map(({ digest, name, image_type }) => ({
    path: join(home, 'attachments', digest),
    name,
    mediaType: image_type,
  }))
  const lost = attachments.find(({ path }) => !existsSync(path))
  if (lost) throw failure('LOST', `The attachment ${lost.name} is no longer on disk.`)
  const images = attachments.filter(({ mediaType }) => mediaType)
  const content = text.trim() ? [{ type: 'text', text }] : []
  if (images.length) {
    const { provider, model } = selection(dsh, agent)
    const { inputModalities = ['image'] } = await dsh.llm.resolveModelInfo(provider, model)
    if (!inputModalities.includes('image'))
      throw failure('NO_VISION', `The model ${provider}/${model} does not take images.`)
    const inputs = await Promise.all(
      images.map(async ({ path, name, mediaType }) => ({ data: await readFile(path), name, mediaType })),
    )
    for (const attachment of await dsh.attachments.saveImages(inputs)) content.push({ type: 'image', attachment })
  }
  for (const { path, name } of attachments.filter(({ mediaType }) => !mediaType)) {
    const data = (async function* () {
      yield* createReadStream(path)
    })()
    content.push({ type: 'file', attachment: await dsh.attachments.saveFileStream({ data, name }) })
  }
  if (!content.length) throw failure('EMPTY', 'The message is empty.')
  // Only the person's own words may carry a person's authority.
  const source = ['note', 'task'].includes(kind) ? { kind: 'user', rpcId: id } : { kind: 'watchkeeper' }
  return { id, role: 'user', content, source }
}

/** Copies what waits in `old` and never reached `agent`. Returns the messages that `old` can then do without. */
function copyFrom(old, agent) {
  rescue(old)
  const { arrived } = trace(agent.session)
  const moves = (message) => !isOurs(message) && !STAYS.includes(message.source.kind)
  const copies = (messages) =>
    messages
      .filter((message) => moves(message) && !arrived.has(message.id))
      .map((message) => ({ ...message, source: { ...message.source, movedFrom: old.id } }))
  agent.inbox.splice('next-step', Infinity, 0, copies(old.inbox.nextStep))
  agent.inbox.splice('next-turn', Infinity, 0, copies(old.inbox.nextTurn))
  return waiting(old).filter((message) => moves(message) || isOurs(message))
}

function moveGoal(dsh, old, agent) {
  const goal = dsh.goals.disarm(old)
  if (!goal || goal.phase === 'complete' || agent.session.snapshotEvents().some(({ type }) => type === 'goal/change'))
    return
  const moved = dsh.goals.create(agent, {
    objective: goal.objective,
    maxGoalRounds: Math.max(1, goal.maxGoalRounds - goal.roundsStarted),
  })
  // Pausing a goal cancels a running turn.
  if (goal.phase !== 'active' && agent.status !== 'running') dsh.goals.pause(agent, moved)
  else dsh.goals.disarm(agent)
}

function armGoal(dsh, agent) {
  const goal = dsh.goals.get(agent)
  if (goal?.phase === 'active' && goal.activation !== 'armed' && goal.roundsStarted < goal.maxGoalRounds)
    dsh.goals.resume(agent, goal)
}

export const setInbox = (dsh, home, retired, stops) => async (args) => {
  const { session, messages, wake, cursor, sources, takesOver, sourceCursor } = args
  const agent = await load(dsh, session)
  const earlier = await Promise.all(sources.map((id) => load(dsh, id)))
  const old = earlier.find(({ id }) => id === takesOver)
  const [composed, refused, { read }] = [[], {}, trace(agent.session)]
  for (const message of messages.filter(({ id }) => !read.has(id))) {
    try {
      composed.push(waiting(agent).find(({ id }) => id === message.id) ?? (await compose(dsh, home, agent, message)))
    } catch (error) {
      refused[message.id] = error.message
    }
  }

  // Nothing awaits from here to the flush, so the session cannot change between the look and the act.
  if (wake) {
    const waits = [agent, ...earlier].flatMap(unread)
    const hasWork = messages.length > 0 || waits.length > 0
    if (hasWork) requireProject(agent.session.header)
    stops.requireUnmoved(agent, cursor, hasWork && old, sourceCursor)
    // With none of ours or the person's, no work was cut: an archived session is then merely not woken.
    if (messages.length || waits.some(isFromPerson))
      for (const each of old ? [agent, old] : [agent]) stops.requireUnarchived(agent, each)
    if (agent.phase?.kind === 'maintenance') throw failure('not-now', 'The session is being compacted.')
  }
  if (old) {
    retired.set(old.id, agent.id)
    moveGoal(dsh, old, agent)
  }
  rescue(agent)
  const before = trace(agent.session)
  const unseen = firstUnseen(agent.session.snapshotEvents(), cursor)
  const isGone = (id) => before.read.has(id) || before.claimed.has(id) || before.deleted.get(id) >= unseen
  const due = composed.filter(({ id }) => !isGone(id))
  const taken = old ? agent.inbox.nextStep.findIndex(({ source }) => source.movedFrom) : -1
  arrange(agent, due, taken < 0 ? agent.inbox.nextStep.length : taken)
  const spare = earlier.filter(({ id }) => retired.has(id)).map((source) => [source, copyFrom(source, agent)])
  if (wake && agent.status !== 'running' && !isArchived(dsh, session)) startTurn(agent)
  const running = agent.status === 'running'
  if (args.armGoal && running) armGoal(dsh, agent)

  await dsh.sessions.flush(agent.session)
  for (const [source, originals] of spare) {
    retired.complete(source.id, session)
    for (const message of originals) takeOut(source, message)
    await dsh.sessions.flush(source.session)
  }
  const after = trace(agent.session)
  const ids = (list) => list.filter(isOurs).map(({ id }) => id)
  return {
    waiting: ids(waiting(agent)),
    claimed: ids([...after.claimed.values()].map(({ message }) => message)),
    read: ids(messages).filter((id) => after.read.has(id)),
    refused,
    woke: wake && running,
  }
}
