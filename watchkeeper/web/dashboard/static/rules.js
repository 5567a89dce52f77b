// The rule editor. The form shows config.toml with the draft laid over it; the server checks and merges.
import * as draft from './draft.js'
import { parse, refresh } from './live.js'
import { busy, post } from './page.js'
import { steadily } from './steady.js'

const byId = (id) => document.getElementById(id)
const editor = byId('editor')
const parts = [...editor.querySelectorAll('[data-part]')]
const builtIn = JSON.parse(byId('built-in').dataset.rows)
let file = null // as it last was while sound
let outcome = {} // of the last Save, Try or Preview, until something is changed

const valueOf = (control) => (control.type === 'checkbox' ? control.checked : control.value)
const valuesIn = (parent) =>
  Object.fromEntries([...parent.querySelectorAll('[name]')].map((control) => [control.name, valueOf(control)]))
const read = (part) => (part.matches('ol') ? [...part.children].map(valuesIn) : valueOf(part))
const newRow = (list) => byId(`new-${list.id}`).content.firstElementChild.cloneNode(true)

function fill(parent, values) {
  for (const control of parent.querySelectorAll('[name]')) write(control, values[control.name] ?? '')
}

/** Touches only what differs, so the focus, the caret and a composition stay. */
function write(part, value) {
  if (part.matches('ol')) {
    while (part.children.length > value.length) part.lastElementChild.remove()
    value.forEach((values, n) => fill(part.children[n] ?? part.appendChild(newRow(part)), values))
  } else if (valueOf(part) !== value) {
    if (part.options && ![...part.options].some((option) => option.value === value)) part.add(new Option(value, value))
    part[part.type === 'checkbox' ? 'checked' : 'value'] = value
    clearProblem(part)
  }
}

function render() {
  if (!file) return
  const [changes, before] = [draft.read(), parts.map(read)]
  for (const part of parts) write(part, changes[part.dataset.part]?.now ?? file[part.dataset.part])
  if (!draft.same(parts.map(read), before)) outdate()
  for (const row of byId('rules').children) {
    row.querySelector('.only-if').dataset.count = Object.values(valuesIn(row.querySelector('.more'))).filter(Boolean).length
  }
  byId('save-bar').dataset.state = outcome.problem ?? (Object.keys(changes).length ? 'dirty' : outcome.saved ? 'saved' : 'clean')
  byId('failure').textContent = outcome.text ?? ''
  editor.hidden = false
}

function follow() {
  file = JSON.parse(byId('in-force').dataset.parts) ?? file
  if (file) draft.rewrite((name, entry) => (name in file && !draft.same(entry.now, file[name]) ? entry : undefined))
  render()
}

function outdate() {
  for (const result of editor.querySelectorAll('.result')) result.classList.add('outdated')
}

function keep(part, value = read(part)) {
  draft.put(part.dataset.part, value, file[part.dataset.part])
  outcome = {}
  outdate()
}

function controlFor(field) {
  const [list, place, name] = field.split('.')
  if (name) return byId(list).children[place]?.querySelector(`[name="${name}"]`)
  return list === 'error' ? byId('try').elements[place] : byId('policy').elements[field]
}

function clearProblem(control) {
  byId(control.getAttribute('aria-describedby'))?.remove()
  control.removeAttribute('aria-describedby')
  control.ariaInvalid = null
}

function showProblems(fields) {
  for (const [field, text] of Object.entries(fields)) {
    const control = controlFor(field)
    if (!control) continue
    const note = Object.assign(document.createElement('p'), { id: `problem-${field}`, className: 'problem', textContent: text })
    const rule = control.closest('.rule')
    // A rule's fields are too narrow for a sentence, so it goes under the row and names its field.
    if (rule) note.prepend(`${control.ariaLabel ?? control.previousElementSibling.textContent}: `)
    ;(rule ?? control.closest('.field')).append(note)
    control.ariaInvalid = 'true'
    control.setAttribute('aria-describedby', note.id)
    if (control.closest('.more')) expand(rule, true)
  }
  editor.querySelector('[aria-invalid]')?.focus()
}

const clearProblems = () => editor.querySelectorAll('[aria-invalid]').forEach(clearProblem)

function submit(button, path, then, more = {}) {
  return busy(button, async () => {
    const changes = draft.read()
    const answer = await post(path, { changes, ...more }).then((response) => response.text()).catch((error) => error)
    steadily(() => {
      clearProblems()
      if (answer instanceof Error) {
        outcome = { problem: answer.status === 409 ? 'conflict' : 'failed', text: answer.message }
        showProblems(answer.fields ?? {})
      } else {
        outcome = {}
        then(answer, changes)
      }
      render()
    })
  })
}

const showIn = (id) => (html) => {
  byId(id).replaceChildren(...parse(html).body.childNodes)
  byId(id).classList.remove('outdated')
}

/** What was typed while the save was on its way stays in the draft. */
function saved(answer, sent) {
  file = JSON.parse(answer)
  draft.rewrite((name, entry) => {
    if (!sent[name]) return entry
    return draft.same(entry.now, sent[name].now) ? undefined : { ...entry, was: sent[name].now }
  })
  outcome = { saved: true }
  refresh()
}

function expand(row, open) {
  row.querySelector('.more').hidden = !open
  row.querySelector('.only-if').ariaExpanded = String(open)
}

/** A button that goes hands the focus to what takes no Enter, so a second press does nothing. */
const rest = (element) => element.focus({ preventScroll: true })

/** The neighbour moves and not the row, which would lose the focus. */
function swap(neighbour, side, row) {
  row[side](neighbour)
  keep(row.parentNode)
}

const ACTIONS = {
  add({ value }) {
    const [list, row] = [byId(value), newRow(byId(value))]
    fill(row, JSON.parse(byId(`new-${value}`).dataset.blank))
    // A new rule goes first, since the first match wins; a new fallback is the last resort.
    value === 'rules' ? list.prepend(row) : list.append(row)
    row.querySelector('select').focus()
    keep(list)
  },
  up: (_, row) => row.previousElementSibling && swap(row.previousElementSibling, 'after', row),
  down: (_, row) => row.nextElementSibling && swap(row.nextElementSibling, 'before', row),
  remove(_, row) {
    const list = row.parentNode
    rest(row.nextElementSibling ?? row.previousElementSibling ?? list)
    row.remove()
    keep(list)
  },
  more: (button, row) => expand(row, button.ariaExpanded !== 'true'),
  takeOver() {
    keep(byId('rules'), [...read(byId('rules')), ...builtIn])
    keep(byId('replaced'), true)
    rest(byId('rules'))
  },
  restore() {
    keep(byId('rules'), read(byId('rules')).filter((row) => !builtIn.some((rule) => draft.same(rule, row))))
    keep(byId('replaced'), false)
    rest(byId('built-in'))
  },
  settle({ value }) {
    submit(byId('save'), '/rules/save', saved, { keep: value, seen: outcome.text })
    rest(byId('save-bar'))
  },
  discard() {
    draft.rewrite(() => undefined)
    outcome = {}
    clearProblems()
  },
  preview: (button) => submit(button, '/rules/preview', showIn('preview')),
}

editor.addEventListener('click', (event) => {
  if (event.detail > 1) return event.preventDefault()
  const button = event.target.closest('[data-do]')
  if (!button) return
  steadily(() => {
    ACTIONS[button.dataset.do](button, button.closest('li'))
    render()
  })
})
editor.addEventListener('input', ({ target }) => {
  clearProblem(target)
  if (target.closest('#try')) {
    sessionStorage.setItem('watchkeeper-trial', JSON.stringify(valuesIn(byId('try'))))
    return byId('trial').classList.add('outdated')
  }
  keep(target.closest('[data-part]'))
  render()
})
editor.addEventListener('submit', (event) => {
  event.preventDefault()
  const form = event.target
  if (form.id === 'try') submit(form.querySelector('button'), '/rules/try', showIn('trial'), { error: valuesIn(form) })
  else submit(byId('save'), '/rules/save', saved)
})
document.addEventListener('refreshed', follow)
addEventListener('storage', () => steadily(render)) // typed in another window

fill(byId('try'), JSON.parse(sessionStorage.getItem('watchkeeper-trial')) ?? {})
follow()
