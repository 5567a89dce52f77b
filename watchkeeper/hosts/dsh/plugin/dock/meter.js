// Context use as a bar, with a mark at the handoff point.
import { h } from './dsh.js'
import { t } from './strings.js'

export function Meter({ meter, pressure }) {
  // A provider that reports no usage is metered as 0.
  const used = pressure.used || meter?.used_tokens
  const size = meter?.window_tokens ?? pressure.window
  if (!used) return null
  const tokens = (count) => count.toLocaleString('en')
  if (!size) return h('span', { className: 'wk-meter' }, t('{amount} tokens', { amount: tokens(used) }))

  const percent = (count) => `${((100 * count) / size).toFixed(1)}%`
  const point = meter?.handoff_tokens
  const colour = meter?.bands.findLast((band) => used >= band.from_tokens)?.colour
  const values = { used: tokens(used), size: tokens(size), percent: percent(used), point: point && percent(point) }
  const promise = meter?.auto_handoff ? t(' The handoff point is {point}.', values) : t(' Automatic handoff is off.')
  const description = t('{used} of {size} tokens ({percent}).', values) + (point ? promise : '')
  return h(
    'span',
    {
      className: 'wk-meter',
      role: 'meter',
      title: description,
      'data-colour': colour,
      'aria-label': t('Context use'),
      'aria-valuemax': size,
      'aria-valuenow': Math.min(used, size),
      'aria-valuetext': description,
    },
    h(
      'span',
      { className: 'wk-bar' },
      h('span', { className: 'wk-fill', style: { width: percent(used) } }),
      meter?.auto_handoff && point <= size && h('span', { className: 'wk-mark', style: { left: percent(point) } }),
    ),
    percent(used),
  )
}
