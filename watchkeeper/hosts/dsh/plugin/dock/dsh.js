// What the dock borrows from DSH's page. client.js calls `provide` before it loads any other module.
export let React, h, service
export let icons = {}

export function provide(ctx, require) {
  React = require('react')
  h = React.createElement
  service = (name) => ctx.get(name)
  try {
    icons = require('@deepseek-ai/dsh-client-ui-primitives')
  } catch {
    // Buttons then show their labels.
  }
}

export function watchPage(changed) {
  const observer = new MutationObserver(changed)
  observer.observe(document.documentElement, { attributeFilter: ['lang'] })
  observer.observe(document.body, { attributeFilter: ['data-ds-dark-theme'] })
  return () => observer.disconnect()
}

export const language = () => (document.documentElement.lang.startsWith('zh') ? 'zh' : 'en')
const theme = () => (document.body.hasAttribute('data-ds-dark-theme') ? 'dark' : 'light')

export const useLook = () => ({
  lang: React.useSyncExternalStore(watchPage, language),
  theme: React.useSyncExternalStore(watchPage, theme),
})

/** Tokens in use and the window, as DSH's own meter has them. */
export function usePressure({ useProjection }) {
  const pressure = useProjection?.('contextPressure')
  return { used: pressure?.projectedTokens ?? pressure?.pressureTokens, window: pressure?.contextWindow }
}

export function useNextModel({ useProjection }) {
  const next = useProjection?.('modelSelection')?.next
  return next ? `${next.provider}/${next.model}` : ''
}

export const useIsSubagent = ({ useSession }) => useSession?.((session) => Boolean(session?.subagent)) ?? false

export const useIsRunning = ({ useSession }) => useSession?.((session) => Boolean(session?.running)) ?? false

export const useIsSubmitting = ({ useSession }) => useSession?.((session) => session?.pendingSubmissions?.length > 0) ?? false

const watchSessions = (changed) => service('sessions')?.list?.subscribe(changed) ?? (() => {})

/** DSH's page can hear of a new session later than the dock does, and cannot open it until then. */
export const useIsListed = (id) =>
  React.useSyncExternalStore(watchSessions, () => service('sessions')?.list?.getSnapshot().ids?.includes(id) ?? true)

/** False if this DSH cannot be told to. */
export function openSession(id) {
  try {
    service('uiWorkspace').openSession(id)
    return true
  } catch {
    return false
  }
}
