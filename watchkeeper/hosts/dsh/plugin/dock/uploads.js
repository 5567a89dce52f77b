// Gets files to the supervisor. A draft or a queued note lists a file by its `key`, `name` and `size`, and with its
// `digest` if the supervisor had it already. What this window knows of it is here, under that key.
import { upload } from './api.js'
import { discard, shelve, unshelve } from './shelf.js'
import { Store } from './store.js'
import { t } from './strings.js'

/** Each has its `file`; then a `progress`; and at last a `digest` or an `error`. */
export const uploads = new Store({})
const running = new Map()

const update = (key, changes) => uploads.set({ [key]: { ...uploads.value[key], ...changes } })

export const digestOf = ({ key, digest }) => digest ?? uploads.value[key]?.digest

export function keep(key, file) {
  update(key, { file })
  return shelve(key, file)
}

export function forget({ key }) {
  running.get(key)?.control.abort()
  uploads.set({ [key]: undefined })
  discard(key)
}

async function transfer({ key, name }, earlier, signal) {
  try {
    const file = await (uploads.value[key]?.file ?? unshelve(key))
    if (!file) throw Object.assign(new Error(t('The browser no longer has "{name}". Attach it again.', { name })), { final: true })
    update(key, { file, progress: 0, error: undefined })
    await earlier
    update(key, { digest: (await upload(file, signal, (progress) => update(key, { progress }))).digest })
  } catch (error) {
    update(key, { error })
  } finally {
    running.delete(key)
  }
}

// A chain uploads one file at a time: a browser has six connections to DSH, and DSH's page needs its share.
const lastOfChain = new Map()

/** Starts each upload that has not been made or has failed. Resolves to the first error, if there is one. */
export async function uploadAll(chain, files) {
  const due = files.filter((entry) => !digestOf(entry))
  for (const entry of due.filter(({ key }) => !running.has(key))) {
    const control = new AbortController()
    const done = transfer(entry, lastOfChain.get(chain), control.signal)
    running.set(entry.key, { control, done })
    lastOfChain.set(chain, Promise.all([lastOfChain.get(chain), done]))
  }
  await Promise.all(due.map(({ key }) => running.get(key).done))
  return due.map(({ key }) => uploads.value[key]?.error).find(Boolean)
}
