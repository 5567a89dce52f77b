// While opencode waits to retry, it tells neither the provider's status nor its Retry-After. This notes both, but only
// for a supervisor: without one, `fetch` is left alone. Requests and responses pass unchanged.

const LONGEST_BODY = 16_000
const supervised = new Set()
let listening

function refusalIn(response) {
  if (response.ok) return {}
  const responseHeaders = Object.fromEntries([...response.headers].filter(([name]) => name.startsWith('retry-after')))
  const refusal = { statusCode: response.status, responseHeaders }
  const keep = (text) => (refusal.responseBody = text.slice(0, LONGEST_BODY))
  response.clone().text().then(keep, () => {})
  return refusal
}

function listen(original) {
  const latest = new Map()
  const fetch = new Proxy(original, {
    apply(_, self, args) {
      const response = Reflect.apply(original, self, args)
      try {
        const session = new Headers(args[1]?.headers).get('x-opencode-session-id')
        if (session) response.then((each) => latest.set(session, refusalIn(each))).catch(() => latest.set(session, {}))
      } catch {
        // `fetch` itself rejects such headers.
      }
      return response
    },
  })
  return { original, fetch, latest }
}

export function noteRefusals(instance) {
  supervised.add(instance)
  if (!listening) globalThis.fetch = (listening = listen(globalThis.fetch)).fetch
}

export function ignoreRefusals(instance) {
  if (!supervised.delete(instance) || supervised.size) return
  if (globalThis.fetch === listening.fetch) globalThis.fetch = listening.original
  listening = undefined
}

/** The error that opencode would give, were it not going to retry. Of a request that we missed, only the wait is known. */
export function errorBehind(session, { message, next }) {
  const refusal = listening?.latest.get(session)
  if (refusal) return { name: 'APIError', data: { message, ...refusal } }
  return { name: 'RetryAfter', data: { message, responseHeaders: { 'retry-after-ms': String(next - Date.now()) } } }
}
