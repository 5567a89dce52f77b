// While opencode waits to retry, it tells neither the provider's status nor its Retry-After. This notes both.
// Requests and responses pass unchanged.

const LONGEST_BODY = 16_000
const latest = new Map()

function note(session, response) {
  if (response.ok) return latest.delete(session)
  const responseHeaders = Object.fromEntries([...response.headers].filter(([name]) => name.startsWith('retry-after')))
  const refusal = { statusCode: response.status, responseHeaders }
  latest.set(session, refusal)
  const keep = (text) => (refusal.responseBody = text.slice(0, LONGEST_BODY))
  response.clone().text().then(keep, () => {})
}

globalThis.fetch = new Proxy(globalThis.fetch, {
  apply(fetch, self, args) {
    const response = Reflect.apply(fetch, self, args)
    try {
      const session = new Headers(args[1]?.headers).get('x-opencode-session-id')
      if (session) response.then(note.bind(null, session), () => latest.delete(session)).catch(() => {})
    } catch {
      // `fetch` itself rejects such headers.
    }
    return response
  },
})

/** The error that opencode would give, were it not going to retry. */
export const errorBehind = (session, { message }) => ({ name: 'APIError', data: { message, ...latest.get(session) } })
