// Sets and clears the chain's check: a command that must pass, and whether open to-dos send the model back.
import { command } from './api.js'
import { React, h } from './dsh.js'
import { t } from './strings.js'
import { Problem, TextButton } from './widgets.js'

function Form({ sessionId, check, close }) {
  const [text, setText] = React.useState(check?.command ?? '')
  const [keepGoing, setKeepGoing] = React.useState(check?.keep_going ?? false)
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
      autoFocus: true,
      spellCheck: false,
      onChange: ({ target }) => setText(target.value),
    }),
    h(
      'label',
      { className: 'wk-button' },
      h('input', { type: 'checkbox', checked: keepGoing, onChange: ({ target }) => setKeepGoing(target.checked) }),
      t('No open to-do'),
    ),
    h(TextButton, { type: 'submit', className: 'wk-primary' }, t('Set the check')),
    h(TextButton, { disabled: !check, onClick: () => send({ command: null, keep_going: false }) }, t('Clear the check')),
  )
}

/** The pill's button, and the form that it opens. */
export function useUntil(sessionId, view) {
  const [openFor, setOpenFor] = React.useState(null)
  const opener = React.useRef()
  const [isOpen, check] = [openFor === sessionId, view?.check]
  function close() {
    setOpenFor(null)
    opener.current?.focus()
  }
  function onClick({ currentTarget }) {
    opener.current = currentTarget
    setOpenFor(isOpen ? null : sessionId)
  }
  const title = check?.text ?? t('Have the work go on until a command passes, or no to-do is open')
  const button = { className: check ? 'wk-primary' : '', title, disabled: !view, 'aria-expanded': isOpen, onClick }
  return { button: h(TextButton, button, t('Until')), form: isOpen && h(Form, { key: sessionId, sessionId, check, close }) }
}
