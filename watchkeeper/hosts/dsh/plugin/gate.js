// Asks the supervisor before each step whether to go on, and goes on by itself when no answer comes.
import { running } from './background.js'
import { compactionOf, gauge } from './gauge.js'
import { isFromPerson, putBack } from './inbox.js'
import { isQuit, isSubagent, modelName } from './runtime.js'

// When DSH quits it empties the inbox. They count as stranded then, ahead of all that still waited.
const giveBack = ({ agent, messages, signal }) => isQuit(signal.reason) || putBack(agent, messages)

export class Gate {
  #uncompacted = new WeakSet()
  #wrapped = new WeakSet()

  constructor(dsh, patience, feed, retired, notices) {
    Object.assign(this, { dsh, patience, feed, retired, notices })
  }

  async beforeStep(step, next) {
    const { agent, messages, signal } = step
    if (isSubagent(agent.session)) return (await this.#holdsSubagent(step).catch(() => false)) ? { kind: 'reject' } : next()
    const byPerson = messages.some(isFromPerson)
    const { asking } = this.patience
    // DSH saves the session before every step. Doing that now hides the supervisor's time behind it.
    const [, { value: verdict } = {}] = await Promise.allSettled(
      asking ? [this.dsh.sessions.flush(agent.session), this.#ask(step, byPerson)] : [],
    )

    if (![undefined, 'unchecked'].includes(verdict)) this.feed.unwatched.set(agent.id, false)
    if (verdict === true || this.retired.has(agent.id)) {
      // An armed goal would start its next round at once.
      this.dsh.goals?.disarm(agent)
      giveBack(step)
      if (byPerson && verdict === undefined && !signal.aborted)
        await this.notices.say(agent, 'kept', messages.findLast(isFromPerson).id).catch(() => {})
      return { kind: 'reject' }
    }
    if (verdict === undefined && !signal.aborted) this.patience.missedStep()
    if (verdict === 'uncompacted') this.#skipCompaction(agent)
    try {
      return await next()
    } finally {
      this.#uncompacted.delete(agent)
      // A stop drops the messages that the step had claimed, and asking gave it more time to land.
      if (asking && signal.aborted) giveBack(step)
    }
  }

  async #holdsSubagent({ agent, signal }) {
    if (!this.patience.asking) return false
    const session = this.feed.spending.payer(agent.session)
    const jobs = Object.values(running(this.dsh, agent.id, [session, ...this.retired.predecessors(session)]).commands)
    const delegates = running(this.dsh, agent.id, []).subagents.length > 0
    const calls = this.feed.lastCalls(agent.session)
    const question = { session, time: Date.now(), subagent: agent.id, calls, jobs, delegates }
    if (agent.options.model) question.model = modelName(agent.options)
    return (await this.patience.ask('subagentGate', question, signal)) === true
  }

  /** For this step alone. A compaction after an overflow, or one that a person asks for, is left as it is. */
  #skipCompaction(agent) {
    const [service, skipped] = [compactionOf(this.dsh, agent), this.#uncompacted]
    skipped.add(agent)
    if (this.#wrapped.has(service.config)) return
    this.#wrapped.add(service.config)
    const { compactIfNeeded } = Object.getPrototypeOf(service)
    service.compactIfNeeded = async function (subject, trigger, ...rest) {
      return trigger === 'pressure' && skipped.has(subject) ? null : compactIfNeeded.call(this, subject, trigger, ...rest)
    }
  }

  /** True to hold, false, 'uncompacted' or 'unchecked' to go on, undefined for no answer. */
  async #ask({ agent, turn, step, signal }, byPerson) {
    const reading = await gauge(this.dsh, agent).catch(() => ({}))
    const { jobs, subagents, goal_armed: goalArmed } = running(this.dsh, agent.id, this.retired.predecessors(agent.id))
    const background = jobs.length + subagents.length > 0
    await this.feed.drain(agent.id)
    const question = { session: agent.id, time: Date.now(), turn, step, byPerson, goalArmed, background, ...reading }
    return this.patience.ask('gate', question, signal)
  }
}
