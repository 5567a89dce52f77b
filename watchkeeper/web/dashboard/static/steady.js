// A click acts only on the button that the person aimed at, whatever the page did meanwhile.

// Longer than a double click, and than a hand takes to stop.
export const SETTLE_MS = 700

const timers = new WeakMap()

function places() {
  const buttons = [...document.querySelectorAll('button, .button')]
  const boxes = buttons.map((button) => button.getBoundingClientRect())
  return new Map(boxes.map(({ x, y }, n) => [buttons[n], `${Math.round(x)} ${Math.round(y)}`]))
}

/** Changes the page. A button that this brings or moves takes no click until it has stood still for a moment. */
export function steadily(change) {
  const before = places()
  change()
  for (const [button, place] of places()) {
    if (before.get(button) === place) continue
    button.toggleAttribute('data-moved', true)
    clearTimeout(timers.get(button))
    timers.set(button, setTimeout(() => button.removeAttribute('data-moved'), SETTLE_MS))
  }
}

function drop(event) {
  event.preventDefault()
  event.stopPropagation()
}

document.addEventListener(
  'click',
  (event) => {
    const again = event.detail > 1 && event.target.closest('[data-live] :is(button, a)')
    if (again || event.target.closest('button[aria-disabled="true"]')) drop(event)
  },
  { capture: true },
)
document.addEventListener('keydown', (event) => {
  if (event.repeat && event.key === 'Enter' && event.target.matches('[data-live] button')) drop(event)
})
