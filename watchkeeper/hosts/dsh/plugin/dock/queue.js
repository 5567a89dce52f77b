// Notes that have left the box and that the supervisor does not have yet. They go one by one, in the order of Enter.
// One that waits for its files holds up only its own chain. Any window of this browser may send one: its id makes
// that safe to repeat.
import { RECONNECT_MS, command, health } from './api.js'
import { NOT_STORED, chainOf, draftOf, newId } from './draft.js'
import { feedOf } from './feed.js'
import { read, watch, write } from './storage.js'
import { Store } from './store.js'
import { t } from './strings.js'
import { digestOf, forget, uploadAll } from './uploads.js'

/**
 * An entry has `id`, `at`, `session`, `text`, `files` and `start`. It is `posted` once the supervisor may have it, and
 * has a `reason` once it is refused. One that `withdraws` a note of the supervisor's goes first, ahead of its correction.
 */
export const queue = new Store({ entries: [] })

function show(id, entry) {
  const others = queue.value.entries.filter((each) => each.id !== id)
  queue.set({ entries: (entry ? [...others, entry] : others).sort((a, b) => a.at - b.at) })
}

function store(id, entry) {
  show(id, entry)
  return write(`queue.${id}`, entry)
}

const find = (id) => queue.value.entries.find((entry) => entry.id === id)
const amend = (id, changes) => find(id) && store(id, { ...find(id), ...changes })

/** Its files stay on the shelf. */
export const unqueue = ({ id }) => store(id, null)

export function discard(entry) {
  unqueue(entry)
  entry.files.forEach(forget)
}

/** With `start`, an idle session begins a turn for it. */
export function enqueue(session, draft, start) {
  const [id, { text, files }] = [newId(), draft.value]
  const at = Math.max(Date.now(), ...queue.value.entries.map((entry) => entry.at + 1))
  const stored = store(id, { id, at, session, text, files, start })
  draft.take()
  if (!stored) draft.set({ problem: t(NOT_STORED) })
  flush()
}

/** `session` is the chain's first, whose draft is told if it is too late. */
export function withdraw(session, note) {
  const id = `withdraw-${note.id}`
  store(id, { id, at: 0, session, files: [], withdraws: note.id })
  flush()
}

async function post(entry) {
  const { id, session, text, files, start } = entry
  amend(id, { posted: true })
  const attachments = files.map((file) => ({ digest: digestOf(file), name: file.name }))
  const note = await command(session, 'notes', { id, text, attachments, start })
  if (note.status === 'refused') return void amend(id, { reason: note.reason })
  feedOf(session).expect(note)
  discard(entry)
}

async function cancel(entry) {
  await command(entry.session, `notes/${entry.withdraws}/cancel`).catch((error) => {
    if (!error.final) throw error
    draftOf(entry.session).set({ problem: error.status === 409 ? t('Too late to take it back: the model has read that note.') : error.message })
  })
  unqueue(entry)
}

function firstOfEachChain() {
  const waiting = queue.value.entries.filter(({ reason }) => !reason)
  const chains = waiting.map(({ session }) => chainOf(session)[0])
  return waiting.filter((_, place) => chains.indexOf(chains[place]) === place)
}

const isUploaded = ({ files }) => files.every(digestOf)
const refuse = ({ id }, error) => error.final && amend(id, { reason: error.message })

/** False if the queue has to wait. */
async function sendNext() {
  // Asked first, so that during an outage no note counts as posted, and each can still be changed.
  const firsts = firstOfEachChain().length ? await health().then(firstOfEachChain, () => []) : []
  for (const entry of firsts.filter((each) => !isUploaded(each)))
    uploadAll(chainOf(entry.session)[0], entry.files).then((error) => (error ? refuse(entry, error) : flush()))
  const entry = firsts.find(isUploaded)
  return entry && (entry.withdraws ? cancel : post)(entry).then(() => true, (error) => refuse(entry, error))
}

let flushing = false

async function flush() {
  if (flushing) return
  flushing = true
  while (await sendNext());
  flushing = false
}

watch('queue.', (name) => show(name.slice('queue.'.length), read(name)))
setInterval(flush, RECONNECT_MS)
