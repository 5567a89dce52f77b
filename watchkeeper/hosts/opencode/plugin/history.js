// Changing what a session's model is shown: compacting it, and leaving images out.
import { failure, modelRef } from './api.js'
import { estimate, isAssistant, isCompaction, partsOf, shown, usedBy } from './messages.js'

const isImage = ({ mime }) => mime?.startsWith('image/')

export async function compact(session) {
  await session.load()
  if (session.busy) throw failure('not-now', 'The session is running.')
  const history = await session.messages()
  const before = usedBy(shown(history))
  await session.api.post(`${session.url}/summarize`, modelRef(await session.model(history)))
  const messages = await session.messages()
  const summary = messages.findLast(({ info }) => info.summary === true)
  if (summary && !summary.info.error) return { before, after: estimate(shown(messages)) }
  // Left there, the request would be taken up again by the next turn.
  for (const message of [summary, messages.findLast(isCompaction)]) if (message) await session.withdraw(message)
  throw failure('compaction', summary?.info.error.data?.message ?? 'opencode did not compact the session.')
}

function imagesIn(messages) {
  return messages.flatMap((message) => [
    ...partsOf(message, 'file').filter(isImage).map((part) => ({ part, image: part })),
    ...partsOf(message, 'tool').flatMap((part) =>
      (part.state.attachments ?? []).filter(isImage).map((image) => ({ part, image })),
    ),
  ])
}

function without({ part, image }) {
  const text = `[An image was left out here, because the provider refused it: ${image.filename ?? 'it has no name'}]`
  const { id, messageID, sessionID } = part
  if (part === image) return { id, messageID, sessionID, type: 'text', text, synthetic: true }
  part.state.attachments = part.state.attachments.filter((each) => each !== image)
  part.state.output += `\n${text}`
  return part
}

export async function dropImages(session, { which }) {
  const messages = shown(await session.messages())
  const answered = messages.findLastIndex((message) => isAssistant(message) && message.info.finish && !message.info.error)
  const [all, recent] = [imagesIn(messages), imagesIn(messages.slice(Math.max(answered, 0)))]
  const suspects = recent.length ? recent : all
  const largest = suspects.toSorted((a, b) => b.image.url.length - a.image.url.length).slice(0, 1)
  for (const found of { all, suspects, 'largest-suspect': largest }[which]) {
    const { messageID, id } = found.part
    await session.api.call('PATCH', `${session.url}/message/${messageID}/part/${id}`, without(found))
  }
}
