// Whether the supervisor answers. While it does not, the page says why, and no request is left hanging.
import { steadily } from './steady.js'

const PROBE_MS = 3000

export const prefix = document.body.dataset.prefix

const banner = document.getElementById('offline')
let contact = new AbortController()

export const ask = (url, options) => fetch(url, { ...options, signal: contact.signal })

export function heard() {
  if (!banner.hidden) steadily(() => (banner.hidden = true))
}

export async function lost() {
  contact.abort()
  contact = new AbortController()
  const text = banner.dataset[await culprit()]
  steadily(() => Object.assign(banner, { textContent: text, hidden: false }))
}

// The host answers for the bare prefix by itself, with a redirect.
async function culprit() {
  const options = { cache: 'no-store', redirect: 'manual', signal: AbortSignal.timeout(PROBE_MS) }
  const answer = await fetch(prefix || '/static/icon.svg', options).catch(() => null)
  if (answer?.status === 401) return 'login'
  return prefix && !answer ? 'host' : 'supervisor'
}
