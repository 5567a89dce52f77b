// An estimate of what a fresh session would carry too: the system prompt, and the tools.
import { tokensIn } from './messages.js'

/** The calls that title or compact a session have shorter ones. */
export function noteSystem(session, system) {
  session.systemTokens = Math.max(session.systemTokens, tokensIn(system))
}

/** From a request, once for each turn, since a history can be long. Only there are the tools of MCP servers listed. */
export function noteTools(session, body) {
  const { turn } = session
  if (!turn || turn.measured) return
  const { tools, toolConfig } = JSON.parse(body)
  if ((turn.measured = Boolean(tools ?? toolConfig))) session.toolTokens = tokensIn([JSON.stringify(tools ?? toolConfig)])
}

/** opencode builds the request after the gate, so a session's first step has only opencode's and its plugins' tools. */
export async function fixedTokens(session, { providerID, modelID }) {
  const { api, link } = session.instance
  if (!link.endpoint) return 0
  session.toolTokens ??= await api.get('/experimental/tool', { provider: providerID, model: modelID }).then(
    (tools) => tokensIn([JSON.stringify(tools)]),
    () => 0,
  )
  return session.systemTokens + session.toolTokens
}
