// An estimate of what a fresh session would carry too: the system prompt, and the tools.
import { modelRef } from './api.js'
import { tokensIn } from './messages.js'

/** The calls that title or compact a session have shorter ones. */
export function noteSystem(session, system) {
  session.systemTokens = Math.max(session.systemTokens, tokensIn(system))
}

/** From a request, once for each turn. Only there are the tools of MCP servers listed. */
export function noteTools(session, body) {
  const { turn, instance } = session
  if (!turn || turn.measured) return
  // They seldom change, and a long history is slow to parse.
  if (!instance.lastTools || !body.includes(instance.lastTools)) {
    const { tools, toolConfig } = JSON.parse(body)
    instance.lastTools = JSON.stringify(tools ?? toolConfig)
  }
  if ((turn.measured = Boolean(instance.lastTools))) session.toolTokens = tokensIn([instance.lastTools])
}

/** opencode builds the request after the gate, so a session's first step has only opencode's and its plugins' tools. */
export async function fixedTokens(session, model) {
  const { api, link, ownToolTokens } = session.instance
  if (!link.endpoint) return 0
  const { providerID, modelID } = modelRef(model)
  session.toolTokens ??= ownToolTokens[model] ||= await api.get('/experimental/tool', { provider: providerID, model: modelID }).then(
    (tools) => tokensIn([JSON.stringify(tools)]),
    () => 0,
  )
  return session.systemTokens + session.toolTokens
}
