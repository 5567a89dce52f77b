// A session's choice of model, and model calls outside any turn.
import { catalog } from './gauge.js'
import { failure, load, modelName, routeOf, selection, usedTokens } from './runtime.js'

const SILENCE = 'silence'
const MARGIN = 2048 // tokens, for the instruction and for the meter's error

/** DSH takes a brief's call for a compaction. Its signal tells it apart. */
export const briefSignals = new WeakSet()

/** A provider may refuse a cap above the model's own, or above what is left of the window. With none, DSH's adapter fits it. */
async function allowed(dsh, session, config, wanted) {
  const info = await dsh.llm.resolveModelInfo(config.provider, config.model)
  const own = config.maxTokens ?? info.defaultMaxTokens
  const left = (info.context?.contextWindow ?? Infinity) - usedTokens(dsh, session) - MARGIN
  return own && Math.min(wanted, own, Math.max(MARGIN, Math.floor(0.9 * left)))
}

/** The effort that was chosen when the session last used this model. One that the provider filled in was no choice. */
function earlierEffort(session, name) {
  for (const { type, data } of session.snapshotEvents().toReversed()) {
    if (type === 'model/selection' && modelName(data) === name) return data.reasoningEffort
    if (type === 'request/header' && modelName(data.header.config) === name) {
      return data.header.adapterDefaults?.reasoningEffort ? undefined : data.header.config.reasoningEffort
    }
  }
}

export class ModelOps {
  #calls = new Map()

  constructor(dsh) {
    this.dsh = dsh
  }

  selectModel = async ({ session, provider, model, expected }) => {
    const { dsh } = this
    const agent = await load(dsh, session)
    const name = modelName({ provider, model })
    if (!(await catalog(dsh)).some((entry) => entry.model === name)) throw failure('model', `DSH has no model ${name}.`)
    const current = modelName(selection(dsh, agent))
    if (current === name || (expected && current !== expected)) return current
    const reasoningEffort = earlierEffort(agent.session, name)
    // Not a public call, but the public one also rewrites the user's default model.
    dsh.sessionController.agents.selectForNextRequest(agent, {
      provider,
      model,
      ...(reasoningEffort && { reasoningEffort }),
    })
    await dsh.sessions.flush(agent.session)
    return name
  }

  /** The tools go along, unused, so that the request extends the last one and the provider's cache serves it. */
  askModel = async ({ call, session: id, instruction, maxTokens, model, silenceMs }) => {
    const abort = new AbortController()
    const silence = setTimeout(() => abort.abort(SILENCE), silenceMs)
    this.#calls.set(call, abort)
    briefSignals.add(abort.signal)
    try {
      const agent = await load(this.dsh, id)
      const { session } = agent
      const [header, route] = [session.requestHeader(), model ? routeOf(model) : selection(this.dsh, agent)]
      const config = header && modelName(header.config) === modelName(route) ? header.config : route
      const stream = this.dsh.llm.stream({
        ...config,
        ...(header?.tools && { tools: header.tools }),
        messages: [...session.deriveMessages(), { role: 'user', content: [{ type: 'text', text: instruction }] }],
        toolHistory: session.toolHistory(),
        maxTokens: await allowed(this.dsh, session, config, maxTokens),
        sessionId: id,
        purpose: 'compaction',
        signal: abort.signal,
      })
      let [text, finish] = ['', undefined]
      for await (const chunk of stream) {
        silence.refresh()
        if (chunk.type === 'text-delta') text += chunk.text
        if (chunk.type === 'finish') finish = chunk.reason
      }
      if (abort.signal.reason === SILENCE) return { text, finish: SILENCE }
      return { text, finish: finish?.kind ?? 'other', failure: finish?.failure }
    } catch (error) {
      if (abort.signal.reason === SILENCE) return { text: '', finish: SILENCE }
      if (error.failure) return { text: '', failure: error.failure }
      throw error
    } finally {
      clearTimeout(silence)
      this.#calls.delete(call)
    }
  }

  abortCall = ({ call }) => this.#calls.get(call)?.abort()

  abortAll() {
    for (const abort of this.#calls.values()) abort.abort()
  }
}
