// The steering box. Enter takes the note out of it into a queue, which goes out in order.
import { coalesced, refresh } from './live.js'
import { post } from './page.js'
import { discard, shelve, unshelve } from './shelf.js'
import { steadily } from './steady.js'

// No answer, a lapsed login, a supervisor that is away, or a full disk.
const PASSING = [undefined, 401, 403, 503, 507]

async function upload(file) {
  const { digest, name } = await (await post(`/api/attachments?name=${encodeURIComponent(file.name)}`, file)).json()
  return { digest, name }
}

export function steerWith(form) {
  const { text, files, attached, detach, queued } = form.elements
  const problem = form.querySelector('.problem')
  const draft = `watchkeeper:dashboard-draft:${form.dataset.api}`
  const queue = []
  let chosen = []
  let shelved = []

  const names = (list) => list.map(({ name }) => name).join(', ')
  const keep = () => sessionStorage.setItem(draft, [...queue.map((note) => note.text), text.value].filter(Boolean).join('\n'))

  const unsent = () => [...queue.flatMap((note) => note.files), ...chosen]
  const isShelved = (list) => list.length === shelved.length && list.every((file, n) => file === shelved[n])
  const keepFiles = coalesced(async () => {
    await restored
    const list = unsent()
    if (!isShelved(list)) await (list.length ? shelve(draft, list) : discard(draft)).then(() => (shelved = list), () => {})
  })
  const restored = unshelve(draft).then((list) => {
    if (!list) return
    shelved = list
    chosen = [...list, ...chosen]
    draw()
  })

  function draw(error = '') {
    steadily(() => {
      attached.value = names(chosen)
      detach.hidden = !chosen.length
      queued.value = queue.map((note) => `${queued.dataset.label} · ${note.text.trim() || names(note.files)}`).join('\n')
      Object.assign(problem, { textContent: error, hidden: !error })
    })
    keep()
    keepFiles()
  }

  function putBack(note) {
    text.setRangeText(note.text + (note.text && text.value ? '\n' : ''), 0, 0, text.value ? 'preserve' : 'end')
    chosen = [...note.files, ...chosen]
  }

  // A note whose answer never came may have arrived. Sent again under the same id, it counts once.
  async function send({ files, ...note }) {
    const attachments = []
    for (const file of files) attachments.push(await upload(file))
    const { status, reason } = await (await post(form.dataset.api, { ...note, attachments })).json()
    if (status === 'refused') throw Object.assign(new Error(reason), { status })
  }

  const flush = coalesced(async () => {
    let refusal
    while (queue.length) {
      const error = await send(queue[0]).catch((error) => error)
      if (error && PASSING.includes(error.status)) return draw(error.message)
      if (error) putBack(queue[0])
      queue.shift()
      draw((refusal = error?.message ?? refusal))
      refresh()
    }
  })

  text.value ||= sessionStorage.getItem(draft) ?? ''
  text.addEventListener('input', keep)
  text.addEventListener('keydown', (event) => {
    // Safari ends a composition before the Enter that confirms it, and marks that key with 229.
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing || event.keyCode === 229) return
    event.preventDefault()
    form.requestSubmit()
  })
  function choose(list) {
    chosen = list
    files.value = ''
    draw()
    text.focus()
  }
  files.addEventListener('change', () => choose([...chosen, ...files.files]))
  detach.addEventListener('click', () => choose([]))
  form.addEventListener('submit', (event) => {
    event.preventDefault()
    if (text.value.trim() || chosen.length) {
      const id = `wk-${crypto.getRandomValues(new Uint32Array(2)).join('')}`
      queue.push({ id, text: text.value, files: chosen, start: 'start' in form.querySelector('#send button').dataset })
      text.value = ''
    }
    choose([])
    flush()
  })
  document.addEventListener('refreshed', flush)
  // After a reload, what was queued is back in the box, and so would not be sent.
  addEventListener('beforeunload', (event) => (queue.length || !isShelved(unsent())) && event.preventDefault())
}
