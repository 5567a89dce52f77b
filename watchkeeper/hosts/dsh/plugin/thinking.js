// DeepSeek refuses a history in which a tool call has no thinking block, as another provider's calls may not.
// It takes an empty one. That goes into the request only; the session's log stays as it is.
import { isDeepSeek } from './runtime.js'

const EMPTY = { type: 'reasoning', text: '' }

export const supplyThinking = (dsh) => (request, next) => {
  if (!isDeepSeek(dsh, request.provider)) return next()
  const lacksIt = ({ role, source, content }) =>
    role === 'assistant' &&
    source?.provider !== request.provider &&
    content.some(({ type }) => type === 'tool-call') &&
    !content.some(({ type }) => type === 'reasoning') &&
    !isDeepSeek(dsh, source?.provider) // last, since looking up a service for each message would slow every step
  if (!request.messages.some(lacksIt)) return next()
  // A listener cannot change the request, so it makes another, which passes here untouched.
  const messages = request.messages.map((each) => (lacksIt(each) ? { ...each, content: [EMPTY, ...each.content] } : each))
  return dsh.llm.stream({ ...request, messages })
}
