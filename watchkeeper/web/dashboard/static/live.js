// Keeps the page's [data-live] regions current. Nothing that holds a person's input is inside one.
import { ask, heard, lost, prefix } from './contact.js'
import { morph } from './morph.js'
import { steadily } from './steady.js'

const RECONNECT_MS = 2000
const REST_FACTOR = 2
const SILENCE_MS = 5000 // the stream beats every second

export { prefix }
export const parse = (html) => new DOMParser().parseFromString(html, 'text/html')

let version = document.body.dataset.version
let stream = null
let silence = null
let onScreen = true

/** Runs `job` one at a time. Calls that arrive meanwhile become one more run. */
export function coalesced(job) {
  let running = null
  let again = false
  return () => {
    again = true
    running ??= (async () => {
      try {
        while (again) {
          again = false
          await job()
        }
      } finally {
        running = null
      }
    })()
    return running
  }
}

/** The document at that address, or null if the supervisor does not answer. */
export async function load(url, headers = {}) {
  try {
    const response = await ask(url, { headers })
    return response.headers.get('content-type')?.startsWith('text/html') ? parse(await response.text()) : null
  } catch {
    return null
  }
}

export const refresh = coalesced(async () => {
  const address = location.href
  const fresh = await load(address, { 'x-refresh': '1' })
  if (!fresh) return
  if (Boolean(fresh.getElementById('gone')) !== Boolean(document.getElementById('gone'))) return location.reload()
  version = fresh.body.dataset.version
  document.title = fresh.title
  steadily(() => {
    for (const region of document.querySelectorAll('[data-live]')) {
      const twin = fresh.getElementById(region.id)
      if (twin) morph(region, twin)
    }
    if (address === location.href) document.dispatchEvent(new Event('refreshed'))
  })
})

// A page that is slow to make is asked for less often.
const catchUp = coalesced(async () => {
  const started = performance.now()
  await refresh()
  await new Promise((done) => setTimeout(done, (performance.now() - started) * REST_FACTOR))
})

// A browser allows six connections to one origin, which may be DSH's, so only a page in sight holds one.
function listenWhileSeen() {
  if (document.hidden || !onScreen) return hangUp()
  if (stream) return
  stream = new EventSource(`${prefix}/live`)
  stream.onmessage = ({ data }) => {
    heard()
    expectBeat()
    if (data !== version) catchUp()
  }
  // EventSource gives up for good on an error status, which is how DSH's proxy says that we are down.
  stream.onerror = reconnect
  stream.addEventListener('beat', expectBeat)
  expectBeat()
}

// A frozen supervisor keeps its connections open.
function expectBeat() {
  clearTimeout(silence)
  silence = setTimeout(reconnect, SILENCE_MS)
}

async function reconnect() {
  hangUp()
  await lost()
  setTimeout(listenWhileSeen, RECONNECT_MS)
}

function hangUp() {
  clearTimeout(silence)
  stream?.close()
  stream = null
}

new IntersectionObserver((entries) => {
  onScreen = entries.at(-1).isIntersecting
  listenWhileSeen()
}).observe(document.documentElement)
document.addEventListener('visibilitychange', listenWhileSeen)
addEventListener('pagehide', hangUp)
addEventListener('pageshow', listenWhileSeen)
