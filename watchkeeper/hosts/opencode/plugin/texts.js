// The journal has no text. It says where in opencode's database each one is, and they are put back when it is read.
import { partsOf, textOf } from './messages.js'
import { waitHeaders } from './provider.js'

const LONGEST_PROMPT = 16_000

export const promptIn = (message) => textOf(message).slice(0, LONGEST_PROMPT)
export const answerIn = (message) => textOf(message).trim()

export function withoutWords({ name, data: { statusCode, responseHeaders = {} } = {} }) {
  return { name, data: { statusCode, responseHeaders: waitHeaders(Object.entries(responseHeaders)) } }
}

/** The entries as the supervisor would have heard them. A request that is over is shown by its tool's arguments. */
export async function withTexts(session, entries) {
  const { api, info, instance } = session
  const messages = new Map((await session.messages()).map((message) => [message.info.id, message]))
  const askers = new Map()
  const isLatest = (entry) => entry === entries.findLast(({ type }) => type === entry.type)
  const fill = {
    title: (entry) => ({ title: isLatest(entry) ? info.title : '', prompt: promptIn(messages.get(entry.promptId)) }),

    end: ({ answerId, replyId, error }) => ({
      answer: answerIn(messages.get(answerId)),
      error: [messages.get(replyId)?.info.error].find((stored) => stored?.name === error?.name) ?? error,
    }),

    async todos(entry) {
      if (isLatest(entry)) return { todos: await api.get(`${session.url}/todo`) }
      const written = partsOf(messages.get(entry.replyId), 'tool').filter(({ tool }) => tool === 'todowrite')
      return { todos: written.findLast(({ state }) => state.status === 'completed')?.state.input.todos }
    },

    async asked({ id, permission, sessionID, tool: { messageID, callID } = {} }) {
      const message = messages.get(messageID) ?? (messageID && (await api.find(`/session/${sessionID}/message/${messageID}`)))
      const { input = {}, metadata } = partsOf(message, 'tool').find((part) => part.callID === callID)?.state ?? {}
      askers.set(id, metadata)
      const over = permission ? { id, permission, metadata: input } : { id, questions: input.questions ?? [{ question: '' }] }
      return { asked: instance.requests.of(session).find((open) => open.id === id) ?? over }
    },

    settled: ({ id, answered }) => answered && { answers: askers.get(id)?.answers ?? [] },
  }
  const whole = []
  for (const entry of entries) whole.push({ ...entry, ...(await fill[entry.type]?.(entry)), ...session.errors.get(entry.seq) })
  return whole
}
