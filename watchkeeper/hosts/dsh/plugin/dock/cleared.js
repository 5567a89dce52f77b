// The notes that the person has cleared from view in this browser. The log keeps them.
import { read, watch, write } from './storage.js'
import { Store, useStore } from './store.js'

const NAME = 'cleared-notes'
const REMEMBERED = 2000

const cleared = new Store({ ids: [] })
watch(NAME, () => cleared.set({ ids: read(NAME) ?? [] }))

export function clear(notes) {
  const ids = [...cleared.value.ids, ...notes.filter(({ cancellable }) => !cancellable).map(({ id }) => id)]
  cleared.set({ ids: ids.slice(-REMEMBERED) })
  write(NAME, cleared.value.ids)
}

export function useUncleared(notes) {
  const { ids } = useStore(cleared)
  return notes.filter(({ id, cancellable }) => cancellable || !ids.includes(id))
}
