// The dashboard, as a section of DSH's settings.
import { RECONNECT_MS, health, url } from './api.js'
import { React, h } from './dsh.js'
import { t } from './strings.js'
import { Icon } from './widgets.js'

/** A page of the dashboard tells of an outage by itself. Anything else that the frame loads is hidden and loaded again. */
export function Settings({ look }) {
  const [loaded, setLoaded] = React.useState('nothing')
  const [tries, tryAgain] = React.useReducer((count) => count + 1, 0)
  React.useEffect(() => {
    const timer = loaded === 'refusal' ? setInterval(() => health().then(tryAgain, () => {}), RECONNECT_MS) : undefined
    return () => clearInterval(timer)
  }, [loaded])
  const onLoad = ({ target }) => setLoaded(target.contentDocument?.body?.dataset.version ? 'dashboard' : 'refusal')

  const src = url('', look)
  const arrow = h(Icon, { name: 'RightUp' })
  const open = h('a', { className: 'wk-button', href: src, target: '_blank' }, t('Open in a new tab'), arrow)
  return h(
    'div',
    { className: 'wk wk-settings', 'data-loaded': loaded },
    h('header', null, h('h2', null, 'watchkeeper'), loaded === 'dashboard' && open),
    loaded === 'refusal' && h('p', { role: 'status' }, t('watchkeeper is not running, so sessions are not supervised. Start it with: watchkeeper run')),
    h('iframe', { key: tries, src, title: t('watchkeeper dashboard'), onLoad }),
  )
}
