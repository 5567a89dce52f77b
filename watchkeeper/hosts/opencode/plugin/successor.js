// Makes the session that takes over, or finds the one that was made before a crash.
import { failure } from './api.js'
import { requireUnarchived } from './inbox.js'

const same = (a, b) => JSON.stringify(a ?? []) === JSON.stringify(b ?? [])

async function isUnused(session) {
  return !session.journal.last('spoke', 'start', 'stop') && !(await session.messages()).some(({ parts }) => parts.length)
}

export async function createSuccessor(old, { key, title, preset }) {
  const { instance } = old
  const { permission } = await old.load()
  requireUnarchived(old)
  if (preset && !(await instance.catalog.agent(preset))) throw failure('agent', `opencode has no agent ${preset}.`)
  const settings = { ...old.settings(await old.messages()), ...(preset && { agent: preset }) }

  for (const info of await instance.listSessions()) {
    if (![info.id, info.metadata?.watchkeeper?.key].includes(key) || !same(info.permission, permission)) continue
    const found = instance.session(info.id)
    await found.load()
    if (info.time.archived || !(await isUnused(found))) continue
    if (!same(found.settings(await found.messages()), settings)) await found.store(settings, [])
    return found.id
  }
  const { agent, model, variant } = settings
  return instance.createSession({
    title: title || undefined,
    agent,
    model: model && { providerID: model.providerID, id: model.modelID, variant },
    permission,
    metadata: { watchkeeper: { key } },
  })
}
