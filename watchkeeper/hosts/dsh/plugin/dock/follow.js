// Takes the page to a session's successor, with what is in DSH's composer.
import { hasActed, useWhenFree } from './attention.js'
import { isInBox } from './cursor.js'
import { rememberChain } from './draft.js'
import { React, openSession, useIsListed, useIsSubmitting } from './dsh.js'

let carried

/** False if this DSH cannot be told to. */
export function follow({ successor, chain }, composer) {
  const content = composer.read()
  rememberChain(successor, chain)
  carried = { to: successor, content, cursor: isInBox() }
  if (openSession(successor)) composer.clear(content)
  else carried = undefined
  return Boolean(carried)
}

/** Unless the person has opened a handed-off session to read it, and has written nothing there. */
export function useFollowHandoff(props, view, composer) {
  const [following, setFollowing] = React.useState(() => !hasActed())
  const submitting = useIsSubmitting(props)
  if (!following && (submitting || (view && !view.successor))) setFollowing(true)
  const listed = useIsListed(view?.successor)
  useWhenFree(Boolean(following && view?.successor && listed && !composer.busy), () => follow(view, composer))
}

export const cursorArrives = (session) => carried?.to === session && carried.cursor

export function useArrival(session, draft, composer) {
  React.useEffect(() => {
    if (carried?.to !== session) return
    const { content } = carried
    carried = undefined
    if (composer.add(session, content)) return
    draft.add({ text: content.text, files: [] })
    draft.attach(content.files)
  }, [])
}
