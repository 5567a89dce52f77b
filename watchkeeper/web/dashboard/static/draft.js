// What was typed in the rule editor and not yet saved. It is in the browser's storage, so it outlasts the page.
// For each part of the form that differs from config.toml it has `now`, and in `was` what the file held at the time.
const KEY = 'watchkeeper-rules'

/** Where a rule came from says nothing about what it is. */
const plain = (value) =>
  JSON.stringify(value, (_, inner) =>
    inner?.constructor === Object ? Object.entries(inner).filter(([name]) => name !== 'origin').sort() : inner,
  )
export const same = (one, other) => plain(one) === plain(other)

export const read = () => JSON.parse(localStorage.getItem(KEY)) ?? {}

/** `change` is given each part's name and entry, and returns the entry to keep, if any. */
export function rewrite(change) {
  const entries = Object.entries(read()).map(([name, entry]) => [name, change(name, entry)])
  localStorage.setItem(KEY, JSON.stringify(Object.fromEntries(entries)))
}

export function put(name, now, saved) {
  const draft = read()
  draft[name] = same(now, saved) ? undefined : { was: draft[name]?.was ?? saved, now }
  localStorage.setItem(KEY, JSON.stringify(draft))
}
