// What all pages do: buttons that post, links and filters that change the view in place, and countdowns.
import { ask, prefix } from './contact.js'
import { refresh } from './live.js'
import { SETTLE_MS, steadily } from './steady.js'

const UNIT_SECONDS = [86400, 3600, 60, 1]
const toast = document.getElementById('toast')

/** Resolves to the response. Throws an Error whose message is for the person, with `status` and `fields`. */
export async function post(path, body) {
  const url = new URL(prefix + path, location.href)
  url.searchParams.set('lang', document.documentElement.lang)
  if (document.documentElement.dataset.theme) url.searchParams.set('theme', document.documentElement.dataset.theme)
  const sent = body instanceof Blob ? body : JSON.stringify(body ?? {})
  const response = await ask(url, { method: 'POST', body: sent }).catch(() => null)
  if (response?.ok) return response
  const answer = await response?.json().catch(() => null)
  const error = new Error(answer?.error ?? document.body.dataset.unreachable)
  throw Object.assign(error, { status: response?.status, fields: answer?.fields ?? {} })
}

/** Ignores presses until `work` is done. Disabling the button would take the focus from it. */
export async function busy(button, work) {
  if (button.ariaBusy) return
  button.ariaBusy = 'true'
  try {
    await work()
  } finally {
    button.ariaBusy = null
  }
}

export function show(url) {
  history.replaceState(null, '', url)
  return refresh()
}

function press(button) {
  if (button.ariaBusy) return
  if ('confirm' in button.dataset && button.toggleAttribute('data-armed')) {
    button.focus()
    busy(button, () => new Promise((done) => setTimeout(done, SETTLE_MS)))
    return button.addEventListener('blur', () => button.removeAttribute('data-armed'), { once: true })
  }
  act(button, () => post(button.dataset.post))
}

/** Then shows the new state, or the error. */
export function act(control, work) {
  busy(control, async () => {
    toast.hidden = true
    await work().then(refresh, (error) => {
      toast.firstChild.textContent = error.message
      toast.hidden = false
    })
  })
}

async function swap(link) {
  const url = new URL(link.getAttribute('href'), location.href)
  if (url.pathname !== location.pathname) return location.assign(url)
  await show(url)
  const target = document.getElementById(url.hash.slice(1))
  const top = target?.getBoundingClientRect().top
  if (top < 0 || top > innerHeight - 120) target.scrollIntoView({ block: top < 0 ? 'start' : 'nearest' })
}

function filter(form) {
  const url = new URL(location.pathname + location.search, location.href)
  url.searchParams.delete('before')
  for (const [name, value] of new FormData(form)) value ? url.searchParams.set(name, value) : url.searchParams.delete(name)
  show(url)
}

function wait(seconds) {
  const units = document.body.dataset.units.split(',')
  const amounts = UNIT_SECONDS.map((size, n) => Math.floor((seconds % (UNIT_SECONDS[n - 1] ?? Infinity)) / size))
  const first = amounts.findIndex(Boolean)
  if (first < 0) return `0 ${units.at(-1)}`
  return [first, first + 1].flatMap((n) => (amounts[n] ? `${amounts[n]} ${units[n]}` : [])).join(' ')
}

function countDown() {
  for (const span of document.querySelectorAll('[data-due]')) {
    span.textContent = wait(Math.max(0, Math.ceil((span.dataset.due - Date.now()) / 1000)))
  }
}

document.addEventListener('click', (event) => {
  const button = event.target.closest('[data-post]')
  const link = event.target.closest('a[data-swap]')
  if (button) press(button)
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault()
    swap(link)
  }
  for (const menu of document.querySelectorAll('.menu[open]')) {
    if (!menu.firstElementChild.contains(event.target)) menu.open = false
  }
})
document.addEventListener('keydown', (event) => {
  if (event.key !== 'Escape') return
  toast.hidden = true
  document.querySelector('.menu[open]')?.removeAttribute('open')
  document.querySelector('[data-armed]')?.removeAttribute('data-armed')
})
for (const form of document.querySelectorAll('[data-filter]')) {
  form.addEventListener('input', () => filter(form))
  form.addEventListener('submit', (event) => event.preventDefault())
  // Something may have been chosen before this script arrived.
  const served = form.cloneNode(true)
  served.reset()
  if (String([...new FormData(form)]) !== String([...new FormData(served)])) filter(form)
}
toast.lastChild.addEventListener('click', () => (toast.hidden = true))
document.addEventListener('refreshed', countDown)
setInterval(() => steadily(countDown), 1000)
// Inside DSH's page, DSH chooses the language and the theme.
document.documentElement.classList.toggle('framed', self !== top)
