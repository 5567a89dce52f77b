// The second click of a double click on one of the dock's buttons does nothing, whatever has come under the pointer.
const DOUBLE_CLICK_MS = 500
const SAME_PLACE_PX = 12

let first

// A click that a key made has no `detail` and no place.
const isNear = ({ target, clientX, clientY }) =>
  first.detail ? Math.hypot(clientX - first.clientX, clientY - first.clientY) < SAME_PLACE_PX : target === first.target
const isSoon = ({ timeStamp }) => timeStamp - first.timeStamp < DOUBLE_CLICK_MS
const isRepeat = (event) => Boolean(first) && (isSoon(event) || event.detail > 1) && isNear(event)

function swallow(event) {
  event.preventDefault()
  event.stopPropagation()
}

export const clickListeners = {
  click(event) {
    if (!event.isTrusted) return
    if (isRepeat(event)) swallow(event)
    first = isRepeat(event) || event.target.closest?.('.wk button') ? event : undefined
  },
  mousedown: (event) => isRepeat(event) && swallow(event),
  mousemove(event) {
    if (first?.detail && !isNear(event)) first = undefined
  },
  // The first press may have put the cursor in the box, where Enter sends.
  keydown(event) {
    if (event.key !== 'Enter' && event.key !== ' ') first = undefined
    else if (event.key === 'Enter' && first?.detail === 0 && (event.repeat || isSoon(event))) swallow(event)
  },
}
