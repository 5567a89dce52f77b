// The scrubber and the steering box.
import { refresh } from './live.js'
import { busy, post, show } from './page.js'
import './requests.js'

const scrubber = document.getElementById('scrubber')
const steer = document.getElementById('steer')

scrubber.addEventListener('input', () => {
  const url = new URL(scrubber.dataset.url, location.href)
  if (scrubber.value !== scrubber.max) url.searchParams.set('n', scrubber.value)
  show(url)
})
// Once moved by hand, a control no longer follows its attribute.
document.addEventListener('refreshed', () => (scrubber.value = scrubber.getAttribute('value')))

if (steer) {
  const { text, files, attached } = steer.elements
  const problem = steer.querySelector('.problem')
  const draft = `watchkeeper:dashboard-draft:${steer.dataset.api}`
  const keep = () => sessionStorage.setItem(draft, text.value)
  const listFiles = () => (attached.value = [...files.files].map((file) => file.name).join(', '))

  async function upload(file) {
    const { digest, name } = await (await post(`/api/attachments?name=${encodeURIComponent(file.name)}`, file)).json()
    return { digest, name }
  }

  // A note whose answer never came may have arrived. Sent again under the same id, it counts once.
  let unanswered = null

  async function send(start) {
    const typed = text.value
    const attachments = []
    for (const file of files.files) attachments.push(await upload(file))
    const content = JSON.stringify([typed, attachments])
    if (unanswered?.content !== content) unanswered = { content, id: `wk-${crypto.getRandomValues(new Uint32Array(2)).join('')}` }
    const note = await (await post(steer.dataset.api, { id: unanswered.id, text: typed, attachments, start })).json()
    unanswered = null
    // A refused note stays in the box, and the list says why.
    if (note.status !== 'refused') {
      if (text.value.startsWith(typed)) text.value = text.value.slice(typed.length)
      files.value = ''
      listFiles()
      keep()
    }
    await refresh()
  }

  text.value ||= sessionStorage.getItem(draft) ?? ''
  text.addEventListener('input', keep)
  files.addEventListener('change', listFiles)
  text.addEventListener('keydown', (event) => {
    // Safari ends a composition before the Enter that confirms it, and marks that key with 229.
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing || event.keyCode === 229) return
    event.preventDefault()
    steer.requestSubmit()
  })
  steer.addEventListener('submit', (event) => {
    event.preventDefault()
    if (!text.value.trim() && !files.files.length) return text.focus()
    const button = steer.querySelector('#send button')
    problem.hidden = true
    busy(button, () =>
      send('start' in button.dataset).catch((error) => {
        problem.textContent = error.message
        problem.hidden = false
      }),
    )
  })
}
