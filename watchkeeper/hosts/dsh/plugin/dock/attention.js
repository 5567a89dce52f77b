// Whether the person is in the middle of something. The dock moves no text and no page until they are not.
import { React } from './dsh.js'

const QUIET_MS = 2000
const LOOK_MS = 200

let actedAt
let composing = false
let choosingFiles = false

function acted() {
  actedAt = performance.now()
  choosingFiles = false
}

export const attentionListeners = {
  keydown: acted,
  pointerdown: acted,
  input: acted,
  cancel: acted,
  compositionstart: () => (composing = true),
  compositionend: () => (composing = false),
  click: ({ target }) => (choosingFiles ||= target.type === 'file'),
}

export const hasActed = () => actedAt !== undefined

/** The cursor rests in an empty box or composer whenever a person is only watching. */
function isWriting() {
  const field = document.activeElement
  if (!field?.matches('textarea, input, iframe, [contenteditable=true], [role=dialog], [role=dialog] *')) return false
  return !field.closest('[data-composer-seat]') || Boolean(field.value ?? field.textContent)
}

const isBusy = () => composing || choosingFiles || performance.now() - actedAt < QUIET_MS || isWriting()

/** Acts once, at the first moment that the person is free while it is `wanted`. */
export function useWhenFree(wanted, act) {
  const latest = React.useRef()
  latest.current = act
  React.useEffect(() => {
    if (!wanted) return undefined
    const timer = setInterval(() => {
      if (isBusy()) return
      clearInterval(timer)
      latest.current()
    }, LOOK_MS)
    return () => clearInterval(timer)
  }, [wanted])
}
