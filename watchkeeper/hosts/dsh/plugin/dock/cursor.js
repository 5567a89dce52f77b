// Whether the text cursor is in the box, and keeping it there when the page follows a handoff.
import { React } from './dsh.js'

// DSH gives the cursor to its composer some time after a switch. It is taken back at once, before a key can land there.
const KEEP_MS = 3000

export const isInBox = () => Boolean(document.activeElement?.closest('.wk-box'))

/** `arrives` says that the cursor was in the predecessor's box. */
export function useCursor(arrives) {
  const [field, kept] = [React.useRef(), React.useRef(arrives)]
  const [held, setHeld] = React.useState(arrives)
  const takeCursor = () => field.current?.focus()
  const takeIfKept = () => void (kept.current && takeCursor())
  React.useLayoutEffect(() => {
    takeIfKept()
    const release = () => (kept.current = false)
    const timer = setTimeout(release, KEEP_MS)
    const mounted = new AbortController()
    const on = (type, listener) => addEventListener(type, listener, { capture: true, signal: mounted.signal })
    on('focusin', ({ target }) => target.isContentEditable && takeIfKept())
    on('pointerdown', release)
    on('keydown', ({ key }) => ['Tab', 'Escape'].includes(key) && release())
    // Not on blur: a file dialog causes one, and the page would shift between a button's press and its release.
    for (const type of ['click', 'keyup']) on(type, () => setTimeout(() => setHeld(kept.current || isInBox())))
    return () => {
      clearTimeout(timer)
      mounted.abort()
    }
  }, [])
  return { field, held, takeCursor, onFocus: () => setHeld(true) }
}
