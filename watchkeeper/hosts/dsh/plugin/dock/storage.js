// JSON in the browser's localStorage, which all its windows share and which may be blocked or full.
const PREFIX = 'watchkeeper.'

export function read(name) {
  try {
    return JSON.parse(localStorage.getItem(PREFIX + name))
  } catch {
    return null
  }
}

/** A null removes it. False if it could not be done. */
export function write(name, value) {
  try {
    if (value === null) localStorage.removeItem(PREFIX + name)
    else localStorage.setItem(PREFIX + name, JSON.stringify(value))
    return true
  } catch {
    return false
  }
}

/** Calls `changed` with each name that begins so: those stored now, and those that another window writes later. */
export function watch(start, changed) {
  const tell = (key) => key?.startsWith(PREFIX + start) && changed(key.slice(PREFIX.length))
  addEventListener('storage', ({ key }) => tell(key))
  try {
    Object.keys(localStorage).forEach(tell)
  } catch {
    // Whoever writes is told.
  }
}
