// Reading a session's messages. opencode has no inbox: a message waits for as long as no step has answered it.

const CHARACTERS_PER_TOKEN = 4

export const isUser = ({ info }) => info.role === 'user'
export const isAssistant = ({ info }) => info.role === 'assistant'
export const isStep = (message) => isAssistant(message) && !message.info.summary
export const partsOf = (message, type) => message?.parts.filter((part) => part.type === type) ?? []
export const isCompaction = (message) => partsOf(message, 'compaction').length > 0

/** `{id, kind}` on a message that we stored. The kind "moved" is a copy of someone else's, with its first id. */
export const markOf = ({ parts }) => parts.findLast((part) => part.metadata?.watchkeeper)?.metadata.watchkeeper
export const ourId = (message) => (['moved', 'notice'].includes(markOf(message)?.kind) ? undefined : markOf(message)?.id)
export const originOf = (message) => markOf(message)?.id ?? message.info.id
export const contentOf = ({ parts }) => parts.filter((part) => !part.metadata?.watchkeeper)

/** Ends the id of a message that gets a mark. opencode commits part by part, and the mark comes last. */
export const MARKED = '_wk'
export const isPartial = (message) => message.info.id.endsWith(MARKED) && !markOf(message)

const isForModel = (part) => part.type !== 'compaction' && !part.ignored
export const hasContent = (message) => isUser(message) && message.parts.some(isForModel)
export const isPersons = (message) =>
  isUser(message) && !ourId(message) && message.parts.some((part) => isForModel(part) && !part.synthetic)

export const textOf = (message) =>
  partsOf(message, 'text')
    .filter((part) => !part.ignored && !part.synthetic)
    .map((part) => part.text)
    .join('\n')

/** Its stream ended early. opencode would ask again at once, and for as long as that goes on. */
export const brokeOff = (reply) => reply.info.finish === 'unknown' && !partsOf(reply, 'tool').length

/** What came after the newest message that `reply` was given, or after the reply if that one has gone. */
function unseenBy(reply, messages) {
  const parent = messages.findIndex(({ info }) => info.id === reply?.info.parentID)
  return messages.slice((parent < 0 ? messages.indexOf(reply) : parent) + 1)
}

const isReply = (message) => isAssistant(message) && !(message.info.summary && message.info.error)
export const unseenIn = (messages) => unseenBy(messages.findLast(isReply), messages)
export const unansweredBy = (reply, messages) => unseenBy(reply, messages).filter(hasContent)
export const waitingIn = (messages) => unseenIn(messages).filter(hasContent)

const isSummary = ({ info }) => info.summary === true && info.finish && !info.error

/** What the model is shown: the latest summary, the messages that it spared, and all since. */
export function shown(messages) {
  const summary = messages.findLastIndex(isSummary)
  if (summary < 0) return messages
  const at = (id) => messages.findIndex(({ info }) => info.id === id)
  const request = at(messages[summary].info.parentID)
  const tail = at(partsOf(messages[request], 'compaction')[0]?.tail_start_id)
  const spared = tail < 0 ? [] : messages.slice(tail, request)
  return [...messages.slice(request, summary + 1), ...spared, ...messages.slice(summary + 1)]
}

const resultOf = ({ state }) => (state.time?.compacted ? '' : (state.output ?? state.error ?? ''))
export const tokensIn = (texts) =>
  Math.ceil(texts.reduce((sum, text) => sum + text.length, 0) / CHARACTERS_PER_TOKEN)

export const estimate = (messages) =>
  tokensIn(
    messages
      .flatMap(({ parts }) => parts.filter(isForModel))
      .map((part) => (part.type === 'tool' ? JSON.stringify(part.state.input) + resultOf(part) : (part.text ?? ''))),
  )

const totalOf = ({ info: { tokens } }) =>
  tokens.total || tokens.input + tokens.output + tokens.reasoning + tokens.cache.read + tokens.cache.write

/** The provider's last count, and an estimate of what has come since. `messages` are those that are shown. */
export function usedBy(messages) {
  const compactedAt = messages.findLast(isSummary)?.info.time.created ?? 0
  const counted = messages.findLastIndex((each) => isStep(each) && totalOf(each) && each.info.time.created > compactedAt)
  if (counted < 0) return estimate(messages)
  const results = tokensIn(partsOf(messages[counted], 'tool').map(resultOf))
  return totalOf(messages[counted]) + results + estimate(messages.slice(counted + 1))
}
