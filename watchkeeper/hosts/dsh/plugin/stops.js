// A person's stops. DSH logs only those that end a turn, so the others get a mark.
import { markOf } from './notices.js'
import { failure, firstUnseen, lastTurn } from './runtime.js'

export const isStop = (event) => markOf(event)[0] === 'stopped' || event.data.reason?.reason?.kind === 'user'

function since({ session }, cursor) {
  const events = session.snapshotEvents()
  return events.slice(firstUnseen(events, cursor))
}

export const isArchived = (dsh, id) => dsh.workspaceRegistry.archivedSessionIds.includes(id)

export class Stops {
  constructor(dsh, notices) {
    Object.assign(this, { dsh, notices })
  }

  /** For each call of an agent's `cancel`. */
  overhear(agent, cause) {
    if (cause.kind === 'user' && agent.status !== 'running')
      this.#mark(agent, 'stopped', agent.session.snapshotEvents().length)
  }

  /** Throws if the supervisor decided on a wake without knowing of a turn or a stop. */
  requireUnmoved(agent, cursor, old, oldCursor) {
    const moved = () => since(agent, cursor).some((event) => event.type === 'turn/start' || isStop(event))
    const stop = old && since(old, oldCursor).findLast(isStop)
    if (stop && !moved()) this.#mark(agent, 'stopped', `${old.id}-${stop.seq}`)
    if (moved()) throw failure('not-now', 'The session has moved on.')
  }

  /** Throws if `archived` is. That is a stop of `agent`, and an error for whoever asks again in spite of it. */
  requireUnarchived(agent, archived = agent) {
    if (!isArchived(this.dsh, archived.id)) return
    const length = agent.session.snapshotEvents().length
    this.#mark(agent, 'archived', lastTurn(this.dsh, agent.session))
    if (agent.session.snapshotEvents().length > length) throw failure('not-now', 'The session was archived.')
    if (archived === agent) throw failure('archived', 'The session is archived in DSH. Unarchive it there first.')
  }

  // If the disk fails, the mark is still in the log, and goes with its next flush.
  #mark = (agent, what, occasion) => void this.notices.say(agent, what, occasion, 'stopped').catch(() => {})
}
