// The line under the composer: the meter, the state, and what the person may do about it.
import { command, sessionPath, url } from './api.js'
import { useUncleared } from './cleared.js'
import { useComposer } from './composer.js'
import { useChain } from './draft.js'
import { React, h, openSession, useNextModel, usePressure } from './dsh.js'
import { feedOf } from './feed.js'
import { follow } from './follow.js'
import { Meter } from './meter.js'
import { useStore } from './store.js'
import { N_, fill, t } from './strings.js'
import { useUntil } from './until.js'
import { Icon, Problem, TextButton } from './widgets.js'

const ARMED_MS = 4000
const OUTAGES = {
  down: N_('watchkeeper is not running'),
  silent: N_('watchkeeper is not answering'),
  'no-host': N_('no connection to {host}'),
}
const HINTS = {
  down: N_('watchkeeper is not running, so sessions are not supervised. Start it with: watchkeeper run'),
  silent: N_('Its process is suspended or stuck, so sessions are not supervised.'),
  unwatched: N_('watchkeeper takes this session on at its next turn.'),
}
// A state has at most one of these.
const ACTIONS = {
  'retry-handoff': { path: 'handoff', label: N_('Retry') },
  'cancel-handoff': { path: 'handoff/cancel', label: N_('Call off') },
  'retry-now': { path: 'resume', label: N_('Retry now') },
  resume: { path: 'resume', label: N_('Resume') },
}

function span(seconds) {
  const minutes = Math.round(seconds / 60)
  if (seconds < 120) return `${seconds} ` + t('s')
  return (minutes < 60 ? [minutes, t('min')] : [Math.floor(minutes / 60), t('h'), minutes % 60, t('min')]).join(' ')
}

function useSecondsUntil(due) {
  const [, tick] = React.useReducer((count) => count + 1, 0)
  const left = due ? Math.max(0, due - Date.now()) : 0
  React.useEffect(() => {
    const timer = left > 0 ? setTimeout(tick, left % 1000 || 1000) : undefined
    return () => clearTimeout(timer)
  })
  return Math.ceil(left / 1000)
}

function StateLine({ line, clockAhead, href }) {
  const seconds = useSecondsUntil(line.due && line.due + clockAhead)
  const link = href ? { href, target: '_blank', title: t('See why, in the dashboard') } : { title: HINTS[line.kind] && t(HINTS[line.kind]) }
  const text = (left) => fill(line.text, { when: left ? t('in {wait}', { wait: span(left) }) : t('soon') })
  return h(
    React.Fragment,
    null,
    h(
      href ? 'a' : 'span',
      { className: 'wk-state', 'data-tone': line.tone, ...link },
      h('span', { className: 'wk-dot' }),
      h('span', { className: 'wk-clipped' }, text(seconds)),
    ),
    // Without the countdown, which a screen reader would read out every second.
    h('span', { className: 'wk-unseen', role: 'status' }, text(0)),
  )
}

function HandOff({ act, disabled }) {
  const [armed, setArmed] = React.useState(false)
  const disarm = () => setArmed(false)
  React.useEffect(disarm, [disabled])
  React.useEffect(() => {
    const timer = armed ? setTimeout(disarm, ARMED_MS) : undefined
    return () => clearTimeout(timer)
  }, [armed])
  const [label, confirm] = [t('Hand off now'), t('Click to confirm')]
  return h(
    TextButton,
    {
      className: armed ? 'wk-armed' : '',
      title: t('Write a brief and carry on in a fresh session'),
      'aria-live': 'polite',
      disabled,
      onBlur: disarm,
      onKeyDown: ({ key }) => key === 'Escape' && disarm(),
      onClick() {
        if (armed) act()
        setArmed(!armed)
      },
    },
    h(Icon, { name: 'Branch' }),
    h('span', { className: 'wk-steady', 'data-other': armed ? label : confirm }, armed ? confirm : label),
  )
}

function NotesButton({ draft, disabled }) {
  const { historyOpen } = useStore(draft)
  const onClick = () => draft.set({ historyOpen: !historyOpen })
  return h(TextButton, { disabled, 'aria-expanded': historyOpen, onClick }, h(Icon, { name: 'ListPen' }), t('Notes'))
}

export function Pill(props) {
  const { sessionId, look } = props
  const feed = feedOf(sessionId)
  const model = useNextModel(props)
  React.useLayoutEffect(() => feed.measureFor(model), [model])
  const { link, view: lastView, notes, clockAhead } = useStore(feed)
  const view = link === 'up' ? lastView : null
  const { draft } = useChain(sessionId, lastView)
  const composer = useComposer(props)
  const uncleared = useUncleared(notes)
  const pressure = usePressure(props)
  const until = useUntil(sessionId, view, draft)
  const [problem, setProblem] = React.useState(null)
  const line = OUTAGES[link] ? { kind: link, tone: 'warning', text: t(OUTAGES[link]) } : view?.line
  React.useEffect(() => setProblem(null), [line?.kind])

  function act(path) {
    setProblem(null)
    command(sessionId, path).catch(({ message }) => setProblem(message))
  }
  const cannotSwitch = () => setProblem(t('This {host} cannot be switched from here. Choose the session in the sidebar.'))
  const action = view?.actions.map((name) => ACTIONS[name]).find(Boolean)
  const main = view?.successor
    ? { children: t('Open the successor'), onClick: () => follow(view, composer) || cannotSwitch() }
    : action && { children: t(action.label), onClick: () => act(action.path) }
  const earlier = view?.predecessor
  const href = view?.watched && `${url(sessionPath(sessionId), look)}#why`

  // The pill stands on the window's lower edge. What comes and goes is above or left of the buttons, and moves none.
  return h(
    'div',
    { className: 'wk wk-pill', role: 'group', 'aria-label': 'watchkeeper' },
    line?.detail && h(Problem, null, line.detail),
    problem && h(Problem, null, problem),
    until.form,
    h(
      'span',
      { className: 'wk-facts' },
      earlier &&
        h(
          TextButton,
          { className: 'wk-earlier', title: t('Open the session before this one'), onClick: () => openSession(earlier.session) || cannotSwitch() },
          h('span', { className: 'wk-clipped' }, t('after "{title}"', earlier)),
        ),
      h(Meter, { meter: view?.meter, pressure }),
      line && h(StateLine, { line, clockAhead, href }),
    ),
    h(
      'span',
      { className: 'wk-controls' },
      main && h(TextButton, { className: 'wk-primary', ...main }),
      until.button,
      h(NotesButton, { draft, disabled: !uncleared.length }),
      h(HandOff, { act: () => act('handoff'), disabled: !view?.actions.includes('handoff') }),
    ),
  )
}
