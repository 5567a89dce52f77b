// A draft's files: how they come in, and how each is shown.
import { url } from './api.js'
import { React, h } from './dsh.js'
import { useStore } from './store.js'
import { t } from './strings.js'
import { digestOf, uploadAll, uploads } from './uploads.js'
import { Icon, IconButton } from './widgets.js'

/** Handlers for an element that takes dropped and pasted files, and whether files are being dragged over it. */
export function useFileTarget(attach, complain) {
  const [depth, setDepth] = React.useState(0)
  // DSH takes every drop that reaches the document, so a file would land in its composer too.
  const ours = (handle) => (event) => {
    if (!event.dataTransfer?.types.includes('Files')) return
    event.preventDefault()
    event.stopPropagation()
    handle(event.dataTransfer)
  }
  const handlers = {
    onDragEnter: ours(() => setDepth((old) => old + 1)),
    onDragLeave: ours(() => setDepth((old) => Math.max(0, old - 1))),
    onDragOver: ours((transfer) => (transfer.dropEffect = 'copy')),
    onDrop: ours((transfer) => {
      setDepth(0)
      const items = [...transfer.items].filter(({ kind }) => kind === 'file')
      const files = items.filter((item) => !item.webkitGetAsEntry()?.isDirectory)
      attach(files.map((item) => item.getAsFile()))
      if (files.length < items.length) complain(t('A folder cannot be attached. Give its path in the note instead.'))
    }),
    onPaste(event) {
      const { files, types } = event.clipboardData
      if (!files.length) return
      // Cells copied from a spreadsheet come as both text and a picture.
      if (!types.includes('text/plain')) event.preventDefault()
      event.stopPropagation()
      attach([...files])
    },
  }
  return [handlers, depth > 0]
}

export function Picker({ attach, takeCursor }) {
  const input = React.useRef()
  function onChange({ target }) {
    attach([...target.files])
    target.value = ''
  }
  function choose() {
    takeCursor() // or Enter, after the dialog, would open it again
    input.current.click()
  }
  return h(
    React.Fragment,
    null,
    h('input', { ref: input, type: 'file', multiple: true, hidden: true, onChange }),
    h(IconButton, { icon: 'Paperclip', label: t('Attach images or files'), onClick: choose }),
  )
}

function Preview({ entry, file }) {
  const [src, setSrc] = React.useState(entry.image_type && url(`api/attachments/${entry.digest}`))
  React.useEffect(() => {
    // Opened in a tab of its own, an SVG would run its scripts with DSH's login.
    if (!file?.type.startsWith('image/') || file.type.includes('svg')) return undefined
    const address = URL.createObjectURL(file)
    setSrc(address)
    return () => URL.revokeObjectURL(address)
  }, [file])
  const picture = src && h('img', { src, alt: '', onError: () => setSrc(undefined) })
  return h('span', { className: 'wk-preview' }, picture || h(Icon, { name: 'Paperclip' }))
}

function sizeOf({ size }) {
  if (size < 2 ** 10) return `${size} B`
  return size < 2 ** 20 ? `${Math.round(size / 2 ** 10)} KiB` : `${(size / 2 ** 20).toFixed(1)} MiB`
}

function Chip({ entry, chain, draft, takeCursor }) {
  const { name } = entry
  const { file, progress = 0, error } = useStore(uploads)[entry.key] ?? {}
  const upload = h('progress', { value: progress, 'aria-label': t('Uploading {name}', { name }) })
  function remove() {
    draft.detach(entry)
    takeCursor()
  }
  return h(
    'li',
    { className: 'wk-file', 'data-failed': error && true },
    h(Preview, { entry, file }),
    h(
      'span',
      { className: 'wk-file-text' },
      h('span', { className: 'wk-clipped', title: name }, name),
      error ? h('small', { role: 'alert' }, error.message) : digestOf(entry) ? h('small', null, sizeOf(file ?? entry)) : upload,
    ),
    error && h(IconButton, { icon: 'Refresh', label: t('Upload {name} again', { name }), onClick: () => uploadAll(chain, [entry]) }),
    h(IconButton, { icon: 'Close', label: t('Remove {name}', { name }), onClick: remove }),
  )
}

export const Files = ({ files, ...rest }) =>
  h(
    'ul',
    { className: 'wk-files', 'aria-label': t('Attachments') },
    files.map((entry) => h(Chip, { key: entry.key, entry, ...rest })),
  )
