// Sets and clears the chain's check: a command that must pass, and whether open to-dos send the model back.
import { command } from './api.js'
import { React, h } from './dsh.js'
import { useStore } from './store.js'
import { t } from './strings.js'
import { Problem, TextButton } from './widgets.js'

function Form({ sessionId, check, draft, close, autoFocus }) {
  const { text, keepGoing } = draft.value.until
  const edit = (changes) => draft.edit({ until: { text, keepGoing, ...changes } })
  const [problem, setProblem] = React.useState(null)
  const send = (body) => command(sessionId, 'until', body).then(close, ({ message }) => setProblem(message))
  function onSubmit(event) {
    event.preventDefault()
    send({ command: text.trim() || null, keep_going: keepGoing })
  }
  const label = t('A command that must pass, such as make test')
  return h(
    'form',
    { className: 'wk-until', onSubmit, onKeyDown: ({ key }) => key === 'Escape' && close() },
    problem && h(Problem, null, problem),
    h('input', {
      type: 'text',
      value: text,
      placeholder: label,
      'aria-label': label,
      autoFocus,
      spellCheck: false,
      onChange: ({ target }) => edit({ text: target.value }),
    }),
    h(
      'label',
      { className: 'wk-button' },
      h('input', { type: 'checkbox', checked: keepGoing, onChange: ({ target }) => edit({ keepGoing: target.checked }) }),
      t('No open to-do'),
    ),
    h(TextButton, { type: 'submit', className: 'wk-primary' }, t('Set the check')),
    h(TextButton, { disabled: !check, onClick: () => send({ command: null, keep_going: false }) }, t('Clear the check')),
  )
}

/** The pill's button, and the form that it opens. What is typed there is the chain's, and outlasts a switch or a reload. */
export function useUntil(sessionId, view, draft) {
  const [id, openedHere] = [React.useId(), React.useRef(false)]
  const [isOpen, check] = [Boolean(useStore(draft).until), view?.check]
  function close() {
    draft.edit({ until: null })
    document.getElementById(id)?.focus()
  }
  function onClick() {
    openedHere.current = true
    draft.edit({ until: isOpen ? null : { text: check?.command ?? '', keepGoing: check?.keep_going ?? false } })
  }
  const title = check?.text ?? t('Have the work go on until a command passes, or no to-do is open')
  const button = { id, className: check ? 'wk-primary' : '', title, disabled: !view, 'aria-expanded': isOpen, onClick }
  const form = isOpen && h(Form, { sessionId, check, draft, close, autoFocus: openedHere.current })
  return { button: h(TextButton, button, t('Until')), form }
}
