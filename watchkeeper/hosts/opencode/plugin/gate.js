// Asks the supervisor before each step whether to go on, and goes on by itself when no answer comes.
import { createHash } from 'node:crypto'
import { modelName } from './api.js'
import { fixedTokens } from './fixed.js'
import { say } from './inbox.js'
import { dropLeftovers } from './leftovers.js'
import { brokeOff, isAssistant, isPersons, isStep, isUser, ourId, partsOf, shown, unansweredBy, usedBy } from './messages.js'
import { beginTurn, cut, finishStep } from './turns.js'

const LONGEST_TEXT = 100_000
const BROKE_OFF = { name: 'APIError', data: { message: "The provider's stream ended before the reply did." } }
const HANDED_OVER =
  'watchkeeper takes this failure over. `watchkeeper status` says what follows, and `watchkeeper stop SESSION` calls it off.'
const KEPT = 'This session was handed off. Your message is kept, and goes to its successor when watchkeeper runs again.'

/** The start of a text, and a hash of the rest and of the files that came with it. */
function shortened(text, attachments = []) {
  const rest = text.slice(LONGEST_TEXT) + attachments.map(({ url }) => url).join('\n')
  return text.slice(0, LONGEST_TEXT) + (rest && `\n${createHash('sha256').update(rest).digest('hex')}`)
}

const callOf = ({ tool, state }) => ({
  tool,
  input: shortened(JSON.stringify(state.input)),
  output: shortened(state.output ?? state.error ?? '', state.attachments),
  failed: state.status === 'error' || (state.metadata?.exit ?? 0) !== 0,
  tookMs: (state.time?.end ?? 0) - (state.time?.start ?? 0),
})

/** The id of the empty reply that opencode has made for this step, if its event has come. It nearly always has. */
const heardReply = ({ replying, withdrawn }, messages) =>
  replying && !withdrawn.has(replying) && !messages.some(({ info }) => info.id === replying) && replying

const replyTo = async (session, messages) =>
  heardReply(session, messages) || (await session.recentMessages(isAssistant)).findLast(isAssistant)?.info.id

export class Gate {
  constructor(instance) {
    Object.assign(this, { instance, patience: instance.patience })
  }

  ask(op, session, question) {
    return this.patience.ask(op, { session: session.id, time: Date.now(), ...question })
  }

  /** `messages` is what the model is about to be shown, and is changed in place. */
  async beforeStep(session, messages) {
    const root = await session.root()
    const model = modelName(session.settings(messages).model)
    if (root !== session) {
      const calls = partsOf(messages.at(-1), 'tool').map(callOf)
      return (await this.ask('subagentGate', root, { model, child: session.id, calls })) === true && session.abort()
    }

    // Events come in order, and the reply's is the last before a step.
    if (!(await session.inOrder(() => heardReply(session, messages)))) await this.instance.eventsSoFar()
    const { turn, question, reply, fresh } = await session.inOrder(async () => {
      await dropLeftovers(session, messages)
      messages.splice(0, Infinity, ...messages.filter((each) => isUser(each) || !session.withdrawn.has(each.info.id)))
      const reply = await replyTo(session, messages)
      const turn = await beginTurn(session)
      return { turn, reply, ...this.#question(session, turn, messages) }
    })
    // A message that was withdrawn, a notice or a switch of the model makes opencode take a step with nothing to answer.
    const last = messages.findLast(isAssistant)
    if (!fresh.length && last?.info.finish === 'stop' && turn.passed.has(last.info.id) && !partsOf(last, 'tool').length)
      return cut(session, 'nothing-left')
    if (turn.passed.has(last?.info.id) && brokeOff(last) && (await this.ask('retrying', session, { brokeOff: true })))
      return this.handOver(session, BROKE_OFF)
    if (await this.#holds(session, turn, question)) return
    await session.inOrder(() => {
      if (session.turn !== turn) return
      turn.movedAt = Date.now()
      turn.passed.add(reply)
      this.#passed(session, messages, reply)
    })
  }

  /** opencode decides on its own compaction before it comes to a step, so this is asked in that step's name. */
  async beforeCompaction(session) {
    session.compacting = true
    await this.instance.eventsSoFar()
    if ((await session.root()) !== session) return
    const messages = shown(await session.messages())
    if (partsOf(messages.findLast((each) => partsOf(each, 'compaction').length), 'compaction')[0]?.auto) {
      const turn = await session.inOrder(() => beginTurn(session))
      const { question } = await session.inOrder(() => this.#question(session, turn, messages))
      if (await this.#holds(session, turn, question)) return
    }
    await session.inOrder(() => this.#passed(session, messages, session.journal.last('pass')?.message))
  }

  /** Ends the turn as failed, for the rules to judge. The TUI would show nothing of why it ended. */
  async handOver(session, error) {
    const { turn } = session
    const text = `${error.data.message}\n${HANDED_OVER.replace('SESSION', session.id.slice(-8))}`
    if (turn) await session.inOrder(() => say(session, `retry-${turn.number}`, text)).catch(() => {})
    if (turn && session.turn === turn) await cut(session, 'retry', error)
  }

  async beforeTool(session) {
    const root = await session.root()
    if (root.turn) await (root.turn.announced ??= this.ask('beforeTools', root, {}))
  }

  #question(session, turn, messages) {
    const last = messages.findLast(isStep)
    if (last) finishStep(session, last)
    const fresh = unansweredBy(messages.findLast(isAssistant), messages)
    const isNews = last && turn.passed.has(last.info.id) && turn.told !== last.info.id
    turn.told = last?.info.id
    const question = {
      turn: turn.number,
      step: turn.passed.size + 1,
      model: modelName(messages.findLast(isUser).info.model),
      used: usedBy(messages),
      byPerson: fresh.some(isPersons),
      calls: isNews ? partsOf(last, 'tool').map(callOf) : [],
    }
    return { question, fresh }
  }

  async #holds(session, turn, question) {
    const fixed = await fixedTokens(session, question.model)
    const verdict = await this.ask('gate', session, { ...question, fixed })
    if (session.turn !== turn) return true
    if (verdict !== true && !session.successor) {
      if (verdict === undefined) this.patience.missedStep()
      return false
    }
    if (verdict === undefined && question.byPerson) await session.inOrder(() => say(session, `kept-${turn.number}`, KEPT))
    await cut(session, 'hold')
    return true
  }

  #passed(session, messages, reply) {
    const known = new Set(session.journal.all('pass').flatMap(({ read }) => read))
    session.record('pass', { message: reply, read: messages.map(ourId).filter((id) => id && !known.has(id)) })
  }
}
