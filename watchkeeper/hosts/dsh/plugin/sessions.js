// Makes sessions, reads them, and acts on their turns.
import { isOurs } from './inbox.js'
import {
  failure,
  isDirectory,
  isSubagent,
  lastTurn,
  load,
  modelName,
  peek,
  requireProject,
  selection,
  usedTokens,
} from './runtime.js'
import { isArchived, isStop } from './stops.js'

const isUse = (event) =>
  event.type === 'turn/start' || isStop(event) || (event.type === 'agent/inbox/spliced' && event.data.inserted.some(isOurs))

export const sessionOps = (ctx, dsh, stops, progress) => ({
  async addWorkspace({ directory }) {
    await dsh.workspaceRegistry.create(directory)
  },

  async open({ directory, title, permission }) {
    const workspace = await dsh.workspaceRegistry.create(directory)
    const { sessionId } = await dsh.sessionController.create({ workspaceId: workspace.id })
    if (permission) dsh.permissionPresets.set(dsh.sessions.get(sessionId), permission)
    if (title) await dsh.sessionController.rename({ sessionId, title })
    await dsh.sessions.flush(dsh.sessions.get(sessionId))
    return sessionId
  },

  async presets() {
    return (await dsh.agentPresets.list()).map(({ id }) => id)
  },

  /** False if the session with the id `successor` has been used, so that another id must be tried. */
  async createSuccessor({ session, successor, title, preset }) {
    const old = await load(dsh, session)
    stops.requireUnarchived(old)
    requireProject(old.session.header)
    const workspace = dsh.workspaceRegistry.list().find(({ sessionIds }) => sessionIds.includes(session))
    const permission = dsh.permissionPresets.current(old.session)
    if (permission === 'custom')
      throw failure('permission', 'Its permission settings match no preset, so a successor cannot be given the same.')
    const found = await peek(dsh, successor)
    if (found?.events.some(isUse) || isArchived(dsh, successor)) return false
    // Asked for an id that it already has, DSH may make another session with an id of its own.
    if (!found) {
      const place = workspace ? { workspaceId: workspace.id } : { cwd: old.session.header.cwd }
      const agentPreset = preset ?? dsh.sessionProjections.stateOf(old.session, 'agentPreset') ?? undefined
      await dsh.sessionController.create({ sessionId: successor, agentPreset, ...place })
    }
    const agent = await load(dsh, successor)
    await workspace?.attachSession(successor)
    dsh.permissionPresets.set(agent.session, permission)
    dsh.sessionController.agents.selectForNextRequest(agent, selection(dsh, old))
    // As in the old session, a directory that the model went into and that is gone gives way to the project's.
    const directory = [dsh.workingDirectory.get(old.session), old.session.header.cwd].find(isDirectory)
    if (directory) await dsh.workingDirectory.set(agent, directory)
    const plan = dsh.agentPresets.serviceFor(old, 'planMode')?.get(old)
    dsh.agentPresets.serviceFor(agent, 'planMode')?.set(agent, Boolean(plan?.pending ?? plan?.active))
    if (title.trim()) await dsh.sessionController.rename({ sessionId: successor, title })
    await dsh.sessions.flush(agent.session)
    return true
  },

  async facts({ session }) {
    const found = await peek(dsh, session, 'all')
    if (!found) return null
    const route = found.values.modelSelection?.next ?? dsh.agentDefaultModel.currentSelection()
    const info = await dsh.llm.resolveModelInfo(route.provider, route.model).catch(() => ({}))
    const seesImages = info.inputModalities?.includes('image') ?? true
    return { subagent: isSubagent(found), model: modelName(route), seesImages, limits: dsh.attachments.imageLimits }
  },

  async cancelTurn({ session, turn, quietMs }) {
    const agent = dsh.agents.get(session)
    if (agent?.status !== 'running' || lastTurn(dsh, agent.session) !== turn) return
    const now = progress.probe({ session })
    if (now.excused || now.quietMs < quietMs) return now
    // DSH pauses a goal that is armed when its round is cancelled.
    dsh.goals.disarm(agent)
    const { promise: ended, resolve } = Promise.withResolvers()
    const stopListening = ctx.on(
      'session/event',
      ({ id }, { type }) => void (id === session && type === 'turn/end' && resolve()),
    )
    agent.cancel({ kind: 'hook', reason: 'watchkeeper' }, { keepInbox: true })
    // A message that comes in meanwhile starts another turn, which is not ours to wait for.
    await Promise.race([ended, agent.whenIdle()]).finally(stopListening)
    await dsh.sessions.flush(agent.session)
  },

  async compact({ session }) {
    const agent = await load(dsh, session)
    if (agent.status === 'running') throw failure('not-now', 'The session is running.')
    const sinceTurn = (wanted) => {
      const event = agent.session.snapshotEvents().findLast(({ type }) => type === wanted || type === 'turn/end')
      return event?.type === wanted ? event : undefined
    }
    const before = usedTokens(dsh, agent.session)
    const [summary, checkpoint] = [sinceTurn('compaction/summary'), sinceTurn('user/message')]
    if (summary && checkpoint) {
      return {
        before: before + summary.data.shadowedTokenCount - dsh.tokenMeter.estimateMessage(checkpoint.data),
        after: before,
      }
    }
    const ran = await dsh.commands.execute(agent, '/compact', [], new AbortController().signal)
    if (!ran) throw failure('compaction', "This session's preset cannot compact.")
    if (ran.result.kind !== 'success')
      throw failure('compaction', sinceTurn('compaction/end')?.data.error ?? ran.result.text)
    await dsh.sessions.flush(agent.session)
    return { before, after: usedTokens(dsh, agent.session) }
  },
})
