// opencode's own API, in-process: its TUI opens no port.
import { randomBytes } from 'node:crypto'

export const failure = (code, message) => Object.assign(new Error(message), { code })
export const modelName = ({ providerID, modelID, id }) => `${providerID}/${modelID ?? id}`

export function modelRef(name) {
  const [providerID, ...rest] = name.split('/')
  return { providerID, modelID: rest.join('/') }
}

let lastId = 0n

/** Ids are global, and using one again rewrites its first owner. Parts are shown in the order of theirs. */
export function newId(kind) {
  const now = BigInt(Date.now()) << 12n
  lastId = now > lastId ? now : lastId + 1n
  return `${kind}_${BigInt.asUintN(48, lastId).toString(16).padStart(12, '0')}${randomBytes(7).toString('hex')}`
}

export function apiOf(client, isDisposed) {
  // The typed client that a plugin gets lacks several routes.
  async function call(method, url, body, query) {
    // opencode would make the instance anew for it.
    if (isDisposed()) throw failure('not-now', 'This instance of opencode has ended.')
    const { response, data, error } = await client._client.request({ method, url, body, query })
    if (response.ok) return data
    const why = error?.data?.message ?? error?.message ?? `opencode answered ${response.status} to ${method} ${url}`
    throw failure(String(response.status), why)
  }
  const get = (url, query) => call('GET', url, undefined, query)
  const orNull = (error) => (['400', '404'].includes(error.code) ? null : Promise.reject(error))
  return {
    call,
    get,
    post: (url, body = {}) => call('POST', url, body),
    find: (url) => get(url).catch(orNull),
    remove: (url) => call('DELETE', url).catch(orNull),
  }
}
