// Prompts and answers are in opencode's database, so the journal only names their messages.
import { textOf } from './messages.js'

const LONGEST_PROMPT = 16_000

export const promptIn = (message) => textOf(message).slice(0, LONGEST_PROMPT)
export const answerIn = (message) => textOf(message).trim()

/** The entries as the supervisor would have heard them. */
export async function withTexts(session, entries) {
  const messages = new Map((await session.messages()).map((message) => [message.info.id, message]))
  return entries.map((entry) => ({
    ...entry,
    ...(messages.has(entry.promptId) && { prompt: promptIn(messages.get(entry.promptId)) }),
    ...(messages.has(entry.answerId) && { answer: answerIn(messages.get(entry.answerId)) }),
  }))
}
