// The steering box above the composer.
import { useWhenFree } from './attention.js'
import { clear, useUncleared } from './cleared.js'
import { useComposer } from './composer.js'
import { isInBox, useCursor } from './cursor.js'
import { isEmpty, useChain } from './draft.js'
import { React, h, useIsRunning } from './dsh.js'
import { feedOf } from './feed.js'
import { Files, Picker, useFileTarget } from './files.js'
import { cursorArrives, useArrival, useFollowHandoff } from './follow.js'
import { History } from './history.js'
import { enqueue, queue } from './queue.js'
import { useStore } from './store.js'
import { t } from './strings.js'
import { uploadAll } from './uploads.js'
import { Icon, IconButton, Problem, TextButton } from './widgets.js'

// Safari ends a composition before the Enter that confirms it, and marks that key only by this code.
const IME_KEY_CODE = 229

function Field({ field, text, type, send }) {
  React.useLayoutEffect(() => {
    field.current.style.height = 'auto'
    if (text) field.current.style.height = `${field.current.scrollHeight}px`
  }, [text])
  function onKeyDown(event) {
    if (event.nativeEvent.isComposing || event.keyCode === IME_KEY_CODE) return
    if (event.key === 'Escape') field.current.blur()
    else if (event.key === 'Enter' && !event.shiftKey) send()
    else return
    event.preventDefault()
    event.stopPropagation()
  }
  return h('textarea', {
    ref: field,
    rows: 1,
    value: text,
    placeholder: t('Steer the next step'),
    'aria-label': t('Steering note'),
    'aria-description': t('Enter sends, Shift+Enter breaks the line, Escape leaves the box.'),
    onChange: ({ target }) => type(target.value),
    onKeyDown,
  })
}

// The composer loses its files at a reload, and only a note has its masked secrets put back.
const suitsComposer = ({ text, files }) => Boolean(text.trim()) && !files.length && !text.includes('[masked:')

function hintOf(link, view, atRest) {
  if (link !== 'up') return link !== 'connecting' && t('Notes wait in this browser until watchkeeper answers.')
  if (view.successor) return t('This session was handed off. The note goes to its successor.')
  return atRest && t('No turn is running. Sending this starts one.')
}

export function Box(props) {
  const session = props.sessionId
  const { link, view, notes, limits } = useStore(feedOf(session))
  const { chain, draft } = useChain(session, view)
  const { text, files, midTurn, problem, historyOpen } = useStore(draft)
  const entries = useStore(queue).entries.filter((entry) => chain.includes(entry.session))
  const uncleared = useUncleared(notes)
  const running = useIsRunning(props)
  const composer = useComposer(props)
  const { field, held, takeCursor, onFocus } = useCursor(cursorArrives(session))
  const attach = (chosen) => draft.attach(chosen, limits)
  const [fileHandlers, dragging] = useFileTarget(attach, (reason) => draft.set({ problem: reason }))

  const working = link === 'up' && view.watched ? view.working : running
  const atRest = link === 'up' && !working && !view.successor
  const movable = atRest && suitsComposer(draft.value) && composer.takesText
  const moveToComposer = () => composer.add(session, draft.value) && draft.take()

  useFollowHandoff(props, view, composer)
  useArrival(session, draft, composer)
  useWhenFree(movable && midTurn, moveToComposer)
  React.useEffect(() => void (atRest && isInBox() && draft.set({ midTurn: false })), [atRest, held])
  React.useEffect(() => void uploadAll(chain[0], files), [link === 'up', String(files.map(({ key }) => key))])

  const empty = isEmpty(draft.value)
  const inUse = held || !empty
  React.useEffect(() => void (inUse || draft.set({ problem: null })), [inUse])
  const listed = historyOpen ? uncleared : notes.filter(({ cancellable }) => cancellable)
  if (!(working || view?.working || inUse || listed.length || entries.length)) return null

  const type = (typed) => draft.edit({ text: typed, midTurn: working })
  function send() {
    if (!isEmpty(draft.value)) enqueue(session, draft, !working)
    takeCursor()
  }
  function clearHistory() {
    clear(listed)
    draft.set({ historyOpen: false })
  }
  const hint = hintOf(link, view, atRest)
  return h(
    'section',
    {
      className: 'wk wk-box',
      'aria-label': t('Steering'),
      'data-dragging': dragging || undefined,
      'data-in-use': inUse || undefined,
      'data-held': held || undefined,
      onFocus,
      ...fileHandlers,
    },
    // What comes and goes is above the field, which so stays where it is. Nothing comes with the focus, in mid-click.
    problem && h(Problem, null, problem),
    hint &&
      h(
        'p',
        { className: 'wk-hint' },
        h('span', { role: 'status' }, hint),
        movable && h(TextButton, { className: 'wk-primary', onClick: moveToComposer }, t('Move to composer')),
      ),
    listed.some(({ cancellable }) => !cancellable) &&
      h(TextButton, { className: 'wk-clear', title: t('Hide the notes that are done with, in this browser. The log keeps them.'), onClick: clearHistory }, t('Clear the list')),
    h(History, { session: chain[0], notes: listed, entries, draft, takeCursor }),
    files.length > 0 && h(Files, { chain: chain[0], draft, files, takeCursor }),
    h(
      'div',
      { className: 'wk-entry' },
      h(Icon, { name: 'ListPen' }),
      h(Field, { field, text, type, send }),
      h(Picker, { attach, takeCursor }),
      h(IconButton, { icon: 'Send', className: 'wk-send', label: t('Send the note'), disabled: empty, onClick: send }),
    ),
  )
}
