// The chain's notes, oldest first, and below them those that are still queued in this browser.
import { h } from './dsh.js'
import { discard, unqueue, withdraw } from './queue.js'
import { useStore } from './store.js'
import { N_, t } from './strings.js'
import { digestOf, uploads } from './uploads.js'
import { Icon, IconButton } from './widgets.js'

const STATUSES = {
  queued: [N_('queued'), N_('Kept in this browser. It goes out in its turn, as soon as watchkeeper answers.')],
  uploading: [N_('uploading'), N_('It goes out when its files have.')],
  sending: [N_('sending'), N_('Waiting for watchkeeper to answer.')],
  cancelling: [N_('cancelling'), N_('Waiting for watchkeeper to answer.')],
  pending: [N_('pending'), N_('Saved. It goes to the session when work goes on.')],
  delivered: [N_('delivered'), N_('In the session. The model reads it at its next step.')],
  read: [N_('read'), N_('The model has read it.')],
  unread: [N_('unread'), N_('The turn ended before the model read it.')],
  cancelled: [N_('cancelled'), N_('Taken back before the model read it.')],
  refused: [N_('refused'), N_('The model did not get it.')],
}

/** `takeBack` stops it from going out, and `cancel` does that for good. */
function rowOfNote(note, session, entries) {
  const files = note.attachments.map((file, place) => ({ ...file, key: `${note.id}-${place}` }))
  const status = entries.some(({ withdraws }) => withdraws === note.id) ? 'cancelling' : note.status
  const cancel = note.cancellable && (() => withdraw(session, note))
  return { ...note, files, status, cancel, takeBack: cancel || (() => {}) }
}

function rowOfEntry(entry, known) {
  const { files, posted, reason } = entry
  if (posted && !reason) return { ...entry, status: 'sending' }
  const moving = files.filter((file) => !digestOf(file) && known[file.key] && !known[file.key].error)
  const left = moving.reduce((sum, { key }) => sum + 1 - (known[key].progress ?? 0), 0)
  const status = reason ? 'refused' : moving.length ? 'uploading' : 'queued'
  return { ...entry, status, progress: 1 - left / files.length, cancel: () => discard(entry), takeBack: () => unqueue(entry) }
}

function Row({ row, draft, takeCursor }) {
  const [status, meaning] = STATUSES[row.status]
  const names = row.files.map(({ name }) => name).join(', ')
  const summary = row.text.trim().slice(0, 500) || names
  function edit() {
    draft.add(row)
    row.takeBack()
    takeCursor()
  }
  function cancel() {
    row.cancel()
    takeCursor()
  }
  const editLabel = row.cancel ? t('Take this note back to edit it') : t('Use this note again')
  return h(
    'li',
    { className: 'wk-note', 'data-status': row.status },
    h(
      'span',
      { className: 'wk-note-text' },
      h('span', { className: 'wk-clipped', title: summary }, summary),
      row.reason && h('small', null, row.reason),
    ),
    names && h('span', { className: 'wk-count', title: names }, h(Icon, { name: 'Paperclip' }), row.files.length),
    row.status === 'uploading' && h('progress', { value: row.progress, 'aria-label': t('Uploading {name}', { name: names }) }),
    h('span', { className: 'wk-status', title: t(meaning) }, t(status)),
    h(IconButton, { icon: 'Edit', label: editLabel, disabled: !row.takeBack, onClick: edit }),
    h(IconButton, { icon: 'Trash', label: t('Cancel this note'), disabled: !row.cancel, onClick: cancel }),
  )
}

export function History({ session, notes, entries, ...rest }) {
  const known = useStore(uploads)
  const rows = [
    ...notes.filter(({ id }) => !entries.some((entry) => entry.id === id)).map((note) => rowOfNote(note, session, entries)),
    ...entries.filter(({ withdraws }) => !withdraws).map((entry) => rowOfEntry(entry, known)),
  ]
  const list = rows.map((row) => h(Row, { key: row.id, row, ...rest }))
  return rows.length > 0 && h('div', { className: 'wk-history' }, h('ul', { 'aria-label': t('Sent notes'), 'aria-live': 'polite' }, list))
}
