// The supervisor's API, through the host half's proxy. Every failure is an Error with a sentence for the person.
import { language } from './dsh.js'
import { t } from './strings.js'

export const RECONNECT_MS = 2000
const ANSWER_MS = 15_000

export const url = (path, query = {}) =>
  new URL(`../watchkeeper/${path}?${new URLSearchParams({ lang: language(), ...query })}`, import.meta.url).href

export const sessionPath = (session) => `sessions/${encodeURIComponent(session)}`

// The login has lapsed, the supervisor or DSH is away, or the disk is full.
const PASSING = [401, 403, 503, 507]

/** It is `final` if the supervisor has said no, and asking again would not help. */
const failure = (status, answer) =>
  Object.assign(new Error(answer?.error ?? t('There was no answer.')), { status, final: status > 0 && !PASSING.includes(status) })

async function ask(path, options) {
  const signal = AbortSignal.timeout(ANSWER_MS)
  const response = await fetch(url(`api/${path}`), { signal, ...options }).catch(() => undefined)
  if (!response?.ok) throw failure(response?.status, await response?.json().catch(() => undefined))
  return response
}

export async function command(session, path, body = {}) {
  const options = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) }
  return (await ask(`${sessionPath(session)}/${path}`, options)).json()
}

export const health = () => ask('health')

/** DSH serves this file without the supervisor. */
export const hostAnswers = () =>
  fetch(import.meta.url, { method: 'HEAD', signal: AbortSignal.timeout(RECONNECT_MS) }).then(({ ok }) => ok, () => false)

// fetch reports no progress.
export function upload(file, signal, onProgress) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted()
    const request = Object.assign(new XMLHttpRequest(), { responseType: 'json' })
    request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total)
    request.onloadend = () => (request.status === 200 ? resolve(request.response) : reject(failure(request.status, request.response)))
    signal.addEventListener('abort', () => request.abort())
    request.open('POST', url('api/attachments', { name: file.name }))
    request.send(file)
  })
}
