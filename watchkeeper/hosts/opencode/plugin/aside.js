// One call to the model that extends a session's last request. It is made in a child session that lasts only as long.
// opencode's own fork would do, but for a history past its compaction point, which it compacts instead of answering.
import { modelRef, newId } from './api.js'
import { isAssistant, partsOf, shown, textOf, usedBy, waitingIn } from './messages.js'
import { errorBehind } from './provider.js'

function isRunning(pid) {
  try {
    return process.kill(pid, 0)
  } catch (error) {
    return error.code === 'EPERM'
  }
}

export class Asides {
  /** By the id of the child session. */
  #open = new Map()
  #asking = 0

  constructor(instance) {
    Object.assign(this, { instance, api: instance.api })
  }

  /** Deletes those that a crash left behind. */
  async sweep() {
    for (const info of await this.instance.listSessions()) {
      const pid = info.metadata?.watchkeeper?.aside
      if (!pid) continue
      if (pid === process.pid ? !this.#asking : !isRunning(pid)) await this.api.remove(`/session/${info.id}`)
    }
  }

  ask(source, wishes) {
    this.#asking++
    return this.#ask(source, wishes).finally(() => this.#asking--)
  }

  async #ask(source, { call, instruction, maxTokens, model, silenceMs }) {
    await this.sweep()
    const [{ permission }, history] = [await source.load(), await source.messages()]
    const waiting = waitingIn(history)
    const past = shown(history).filter((message) => !waiting.includes(message))
    const settings = { ...source.settings(history), ...(model && { model: modelRef(model), variant: undefined }) }
    const metadata = { watchkeeper: { aside: process.pid } }
    const { id } = await this.api.post('/session', { parentID: source.id, title: 'Handoff brief', permission, metadata })
    const session = this.instance.session(id)
    const aside = { call, source, past, maxTokens, end: (why) => ((aside.why ??= why), session.abort().catch(() => {})) }
    aside.silence = setTimeout(aside.end, silenceMs, { finish: 'silence' })
    this.#open.set(id, aside)
    try {
      await session.load()
      const parts = [{ type: 'text', text: instruction }]
      await this.api.post(`${session.url}/message`, { ...settings, messageID: newId('msg'), parts })
      const reply = (await session.messages()).find(isAssistant)
      const finish = partsOf(reply, 'tool').length ? 'tool-calls' : reply?.info.finish
      return { text: textOf(reply), finish, error: reply?.info.error ?? (finish ? undefined : session.error), ...aside.why }
    } finally {
      clearTimeout(aside.silence)
      await this.instance.eventsSoFar()
      await session.inOrder(() => this.api.remove(session.url))
      this.#open.delete(id)
    }
  }

  abort({ call }) {
    for (const aside of this.#open.values()) if (aside.call === call) aside.end({ finish: 'aborted' })
  }

  abortAll() {
    for (const aside of this.#open.values()) this.abort(aside)
  }

  /** It takes one step, and none if it was left behind. With no `messages`, it is about to be compacted. */
  async beforeStep(session, messages) {
    const aside = this.#open.get(session.id)
    if (!aside?.past || !messages) return session.abort()
    messages.unshift(...aside.past)
    Object.assign(aside, { used: usedBy(messages), past: undefined })
  }

  moved(id) {
    this.#open.get(id)?.silence.refresh()
  }

  retrying(id, status) {
    const aside = this.#open.get(id)
    aside?.end({ error: errorBehind(aside.source, status) })
  }

  /** The provider's cache is found by the session's id, so the call goes under that of its source. */
  setParams({ sessionID, model }, params) {
    const aside = this.#open.get(sessionID)
    if (!aside) return
    const room = model.limit.context ? Math.max(model.limit.context - aside.used, 1) : Infinity
    // Some providers refuse any cap, and opencode has then taken it out.
    if (params.maxOutputTokens) params.maxOutputTokens = Math.min(params.maxOutputTokens, aside.maxTokens, room)
    for (const [name, value] of Object.entries(params.options))
      if (value === sessionID) params.options[name] = aside.source.id
  }

  setHeaders({ sessionID, model }, { headers }) {
    const aside = this.#open.get(sessionID)
    const own = model.providerID.startsWith('opencode') ? ['x-opencode-session'] : ['x-session-affinity', 'X-Session-Id']
    if (aside) for (const name of ['x-opencode-session-id', ...own]) headers[name] = aside.source.id
  }
}
