// An estimate of what a fresh session would carry too: the system prompt, and opencode's own and its plugins' tools.
import { tokensIn } from './messages.js'

/** The calls that title or compact a session have shorter ones. */
export function noteSystem(session, system) {
  session.systemTokens = Math.max(session.systemTokens, tokensIn(system))
}

/** opencode builds the system prompt after the gate, so a session's first step has only the tools. */
export async function fixedTokens(session, { providerID, modelID }) {
  const { api, link } = session.instance
  if (!link.endpoint) return 0
  session.toolTokens ??= await api.get('/experimental/tool', { provider: providerID, model: modelID }).then(
    (tools) => tokensIn([JSON.stringify(tools)]),
    () => 0,
  )
  return session.systemTokens + session.toolTokens
}
