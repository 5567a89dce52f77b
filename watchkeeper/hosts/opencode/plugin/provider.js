// What opencode keeps to itself of its calls to a provider: why one was refused while it waits to retry, and what one
// used that is no finished step. Only for a supervisor: without one, `fetch` is left alone. Calls pass unchanged.
import { noteTools } from './fixed.js'

const LONGEST_BODY = 16_000
const TITLE = 'Generate a title for this conversation'
const supervised = new Set()
let listening

export const waitHeaders = (headers) => Object.fromEntries(headers.filter(([name]) => name.startsWith('retry-after')))

function refusalIn(response) {
  if (response.ok) return {}
  const refusal = { statusCode: response.status, responseHeaders: waitHeaders([...response.headers]) }
  const keep = (text) => (refusal.responseBody = text.slice(0, LONGEST_BODY))
  response.clone().text().then(keep, () => {})
  return refusal
}

/** The counts in a stream of events, as far as it gets. Later ones replace earlier ones. */
async function countsIn(response) {
  const counts = {}
  const isCount = (value) => typeof value === 'number' || (value && typeof value === 'object')
  let rest = ''
  try {
    for await (const text of response.clone().body.pipeThrough(new TextDecoderStream())) {
      const lines = (rest + text).split('\n')
      rest = lines.pop()
      for (const line of lines.filter((each) => /^data:.*"usage/.test(each))) {
        const event = JSON.parse(line.slice('data:'.length))
        const { usage, usageMetadata } = event.response ?? event.message ?? event
        Object.assign(counts, Object.fromEntries(Object.entries(usage ?? usageMetadata ?? {}).filter(([, n]) => isCount(n))))
      }
    }
  } catch {
    // It was stopped, or broke.
  }
  return counts
}

/** A step's tokens are told only once its tools have ended, and a title's never. */
async function bill(session, call, response) {
  const [step, counts] = [call.isTitle ? undefined : session.replying, await countsIn(response)]
  const root = await session.root()
  if (Object.keys(counts).length && (step || call.isTitle) && !session.isAside)
    root.record('billed', { id: step, model: call.model, price: call.price, counts })
}

function follow(session, body, response) {
  const isTitle = session.titleCall && typeof body === 'string' && body.includes(TITLE)
  const call = isTitle ? session.titleCall : session.call
  if (isTitle) session.titleCall = undefined
  // The answer must be cloned before opencode has it, so nothing may be awaited on the way.
  // Once the supervisor has gone, later calls pass unseen, and this one's outcome would be taken for theirs.
  const keep = (refusal) => {
    if (!isTitle && supervised.has(session.instance)) session.refusal = refusal
  }
  const heard = (answer) => {
    keep(refusalIn(answer))
    if (answer.ok) return bill(session, call, answer)
  }
  response.then(heard, () => keep({})).catch(() => {})
  if (!isTitle) noteTools(session, body)
}

function listen(original) {
  const fetch = new Proxy(original, {
    apply(_, self, args) {
      const response = Reflect.apply(original, self, args)
      try {
        const id = new Headers(args[1]?.headers).get('x-opencode-session-id')
        const session = id && [...supervised].map((instance) => instance.calling(id)).find(Boolean)
        if (session) follow(session, args[1].body, response)
      } catch {
        // Headers that `fetch` itself rejects, or a body that is no JSON.
      }
      return response
    },
  })
  return { original, fetch }
}

export function watchCalls(instance) {
  supervised.add(instance)
  if (!listening) globalThis.fetch = (listening = listen(globalThis.fetch)).fetch
}

export function ignoreCalls(instance) {
  for (const session of instance.sessions) session.refusal = undefined
  if (!supervised.delete(instance) || supervised.size) return
  if (globalThis.fetch === listening.fetch) globalThis.fetch = listening.original
  listening = undefined
}

/** The error that opencode would give, were it not going to retry. Of a request that we missed, only the wait is known. */
export function errorBehind({ refusal }, { message, next }) {
  if (refusal) return { name: 'APIError', data: { message, ...refusal } }
  return { name: 'RetryAfter', data: { message, responseHeaders: { 'retry-after-ms': String(next - Date.now()) } } }
}
