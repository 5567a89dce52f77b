// Puts the dock's three parts into DSH's slots.
import { attentionListeners } from './attention.js'
import { Box } from './box.js'
import { clickListeners } from './clicks.js'
import { React, h, useIsSubagent, useLook } from './dsh.js'
import { Pill } from './pill.js'
import { Settings } from './settings.js'
import { loadWords, t } from './strings.js'
import { TextButton } from './widgets.js'

class Boundary extends React.Component {
  state = { broken: false }

  static getDerivedStateFromError = () => ({ broken: true })

  render() {
    if (!this.state.broken) return this.props.children
    const again = h(TextButton, { onClick: () => this.setState({ broken: false }) }, t('Retry'))
    return h('div', { className: 'wk wk-broken', role: 'alert' }, t('This part of watchkeeper could not be shown.'), again)
  }
}

// Each part starts afresh in each session, and is drawn again when DSH's language or theme changes.
const guarded = (Part) => (props) => h(Boundary, { key: props.sessionId }, h(Part, { ...props, look: useLook() }))

// Subagents are not supervised, and take no notes.
const exceptInSubagents = (Part) => (props) => (useIsSubagent(props) ? null : h(Part, props))

export async function mount(ctx) {
  await loadWords()
  const href = new URL('dock.css', import.meta.url)
  const styles = Object.assign(document.createElement('link'), { rel: 'stylesheet', href })
  await new Promise((onload, onerror) => document.head.append(Object.assign(styles, { onload, onerror })))
  ctx.effect(() => () => styles.remove())
  for (const [type, listener] of [attentionListeners, clickListeners].flatMap(Object.entries)) {
    addEventListener(type, listener, true)
    ctx.effect(() => () => removeEventListener(type, listener, true))
  }

  const fill = (name, Part, options) =>
    ctx.slots.inject(name, () => ctx.slots.register({ name, id: 'watchkeeper', ...options }, guarded(Part)))
  // Above DSH's queue, at 20, which is drawn as part of the composer.
  fill('conversation.input.dock', exceptInSubagents(Box), { order: 15 })
  fill('conversation.composer.dock', exceptInSubagents(Pill), { order: 50 })
  fill('settings.section', Settings, { order: 50, label: () => 'watchkeeper' })
}
