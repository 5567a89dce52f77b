// The forms that answer a request.
import { act, post } from './page.js'

const restored = new WeakSet()
const draftOf = (form) => `watchkeeper:dashboard-answer:${form.dataset.request}`
const fieldsOf = (form) => [...form.querySelectorAll('input, textarea')].map((it) => [it, it.type === 'textarea' ? 'value' : 'checked'])

function restore() {
  for (const form of document.querySelectorAll('[data-request]')) {
    const kept = !restored.has(form) && JSON.parse(sessionStorage.getItem(draftOf(form)))
    if (kept) fieldsOf(form).forEach(([field, key], n) => (field[key] ||= kept[n]))
    restored.add(form)
  }
}

function bodyOf(form, verb) {
  if (verb === 'deny') return { feedback: form.elements.feedback?.value ?? '' }
  if (verb === 'approve') return {}
  const answers = [...form.querySelectorAll('fieldset')].map((question) => ({
    options: [...question.querySelectorAll(':checked')].map(({ value }) => Number(value)),
    text: question.querySelector('textarea').value,
  }))
  return { answers }
}

document.addEventListener('submit', (event) => {
  const { target: form, submitter: button } = event
  if (!form.dataset.request) return
  event.preventDefault()
  if ('moved' in button.dataset) return // it may have just taken another request's place
  const body = { ...bodyOf(form, button.value), via: 'dashboard' }
  act(button.parentElement, async () => {
    await post(`/api/requests/${form.dataset.request}/${button.value}`, body)
    sessionStorage.removeItem(draftOf(form))
  })
})
// One option, or the person's own words.
document.addEventListener('input', ({ target }) => {
  const question = target.closest('[data-request] fieldset')
  if (target.type === 'textarea' && target.value.trim()) {
    for (const option of question?.querySelectorAll('[type=radio]') ?? []) option.checked = false
  }
})
document.addEventListener('input', ({ target: { form } }) => {
  if (form?.dataset.request) sessionStorage.setItem(draftOf(form), JSON.stringify(fieldsOf(form).map(([field, key]) => field[key])))
})
document.addEventListener('refreshed', restore)
restore()
