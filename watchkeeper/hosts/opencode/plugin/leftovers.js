// Storing a message, or moving one, takes several commits. This takes out what a crash between them has left.
import { contentOf, hasContent, isPartial, originOf, unseenIn } from './messages.js'

/** All but the first whole one of each message. */
function spareAmong(messages) {
  const largestFirst = messages.toSorted((a, b) => contentOf(b).length - contentOf(a).length)
  return messages.filter((message) => message !== largestFirst.find((each) => originOf(each) === originOf(message)))
}

/** Call it in the session's order. Afterwards all in `messages` that has been taken out has no parts. */
export async function dropLeftovers(session, messages) {
  const unseen = unseenIn(messages).filter(({ info }) => !session.withdrawn.has(info.id))
  // A step may have loaded one while it was being stored.
  for (const message of unseen.filter(isPartial))
    Object.assign(message, await session.api.find(`${session.url}/message/${message.info.id}`))
  const partial = unseen.filter((message) => isPartial(message) && message.parts.length)
  for (const message of [...partial, ...spareAmong(unseen.filter(hasContent))]) await session.withdraw(message)
  for (const message of messages) if (session.withdrawn.has(message.info.id)) message.parts = []
}
