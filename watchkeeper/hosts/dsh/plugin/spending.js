// Records each model call that a session's own log does not show as a step: those of its subagents, however deep, and
// briefs, compactions, titles and requests that failed. A file for each session holds them while the supervisor is away.
import { appendFileSync, existsSync, mkdirSync, readFileSync, readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { briefSignals } from './models.js'
import { isSubagent, modelName, topOf } from './runtime.js'

const ANSWERED = ['stop', 'tool-calls', 'max-tokens']

function purposeOf({ purpose, signal, sessionId }, session, finish) {
  if (isSubagent(session)) return 'subagent'
  if (briefSignals.has(signal)) return 'brief'
  if (purpose === 'compaction') return purpose
  return purpose || !sessionId || signal?.aborted || !ANSWERED.includes(finish) ? 'other' : undefined
}

function parsed(line) {
  try {
    return [JSON.parse(line)]
  } catch {
    return [] // a crash cut it
  }
}

export class Spending {
  #lastNumbers = new Map()

  constructor(dsh, link, retired, home, logger) {
    Object.assign(this, { dsh, link, retired, logger, directory: join(home, 'spending') })
  }

  #path = (id) => join(this.directory, encodeURIComponent(id))

  /** The session whose budget this one's calls come out of. */
  payer(session) {
    return isSubagent(session) ? this.retired.liveEnd(topOf(this.dsh, session)) : session.id
  }

  /** Goes around every model call. */
  async *count(request, next) {
    // An automatic review names no session.
    const { sessions, agents } = this.dsh
    const session = request.sessionId ? sessions.get(request.sessionId) : agents.currentInitiator?.()?.session
    let usage, finish, began
    try {
      for await (const chunk of next()) {
        if (chunk.type === 'usage') usage = chunk.usage
        else if (chunk.type === 'finish') finish = chunk.reason.kind
        else began = true
        yield chunk
      }
    } finally {
      const counted = ANSWERED.includes(finish) || Object.values(usage ?? {}).some(Boolean)
      // A stream that broke before its count has cost something too.
      const purpose = session && (counted ? purposeOf(request, session, finish) : began && 'other')
      if (purpose) this.#record(this.payer(session), { purpose, model: modelName(request), usage: usage ?? {} })
    }
  }

  #record(id, used) {
    const time = Date.now()
    let number = Math.max(time, (this.#lastNumbers.get(id) ?? 0) + 1)
    try {
      if (!this.#lastNumbers.has(id)) number = Math.max(number, (this.after(id, 0).at(-1)?.number ?? 0) + 1)
      mkdirSync(this.directory, { recursive: true, mode: 0o700 })
      appendFileSync(this.#path(id), `\n${JSON.stringify({ number, time, ...used })}`, { mode: 0o600 })
    } catch (error) {
      this.logger.warn(`watchkeeper: cannot keep what a model call used: ${error.message}`)
    }
    this.#lastNumbers.set(id, number)
    this.link.tell('spent', { session: id, call: { number, time, ...used } })
  }

  after(id, number) {
    const lines = existsSync(this.#path(id)) ? readFileSync(this.#path(id), 'utf8').split('\n') : []
    return lines.flatMap(parsed).filter((call) => call.number > number)
  }

  /** A subagent's calls leave its parent's log as it is. */
  payersSince(time) {
    const ids = existsSync(this.directory) ? readdirSync(this.directory).map(decodeURIComponent) : []
    return ids.filter((id) => statSync(this.#path(id), { throwIfNoEntry: false })?.mtimeMs >= time)
  }
}
