// Buttons and icons in DSH's style.
import { h, icons } from './dsh.js'

const iconNamed = (name) => icons[`Icon${name}OutlineRegular`]

export const Icon = ({ name, size = 14 }) =>
  h('span', { className: 'wk-icon', 'aria-hidden': true }, iconNamed(name) && h(iconNamed(name), { size }))

// A button with the `disabled` attribute would drop the keyboard's focus.
export const TextButton = ({ className = '', disabled, onClick, ...props }) =>
  h('button', {
    type: 'button',
    className: `wk-button ${className}`,
    'aria-disabled': disabled,
    onClick: disabled ? undefined : onClick,
    ...props,
  })

export function IconButton({ icon, label, className = '', ...props }) {
  if (!iconNamed(icon)) return h(TextButton, props, label)
  const labelled = { type: 'button', className: `wk-round ${className}`, title: label, 'aria-label': label, ...props }
  return h('button', labelled, h(Icon, { name: icon }))
}

export const Problem = ({ children }) => h('p', { className: 'wk-problem', role: 'alert' }, children)
