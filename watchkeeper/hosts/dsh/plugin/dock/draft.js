// What is in the box. A chain has one draft, so a handoff moves nothing.
import { React } from './dsh.js'
import { read, watch, write } from './storage.js'
import { Store, perSession } from './store.js'
import { N_, t } from './strings.js'
import { forget, keep } from './uploads.js'

export const NOT_STORED = N_('The browser cannot store this draft, so a reload would lose it.')

// crypto.randomUUID is missing from pages served over plain HTTP from another machine.
export const newId = () => `wk-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(16).padStart(16, '0')}`

export const isEmpty = ({ text, files }) => !text.trim() && !files.length

const asParagraph = (text) => `\n\n${text.trim()}\n\n`

/** `midTurn` says that it was last typed in this window, while the session worked. */
class Draft extends Store {
  #name

  constructor(session) {
    super({ text: '', files: [], midTurn: false, problem: null, historyOpen: false, until: null })
    this.#name = `draft.${session}`
    watch(this.#name, () => {
      const { text = '', files = [], until = null } = read(this.#name) ?? {}
      this.set({ text, files, until, midTurn: false })
    })
  }

  edit(changes) {
    this.set({ problem: null, ...changes })
    const { text, files, until } = this.value
    if (!write(this.#name, text || files.length || until ? { text, files, until } : null)) this.set({ problem: t(NOT_STORED) })
  }

  /** Adds what it does not hold already. */
  add({ text, files }) {
    const now = this.value
    const texts = asParagraph(now.text).includes(asParagraph(text)) ? [now.text] : [now.text, text]
    const more = files.filter(({ key }) => !now.files.some((entry) => entry.key === key))
    this.edit({ text: texts.filter((each) => each.trim()).join('\n\n'), files: [...now.files, ...more] })
  }

  take() {
    const { text, files } = this.value
    this.edit({ text: '', files: [], midTurn: false })
    return { text, files }
  }

  /** `limits` are the supervisor's, and unknown if it has not been reached. */
  attach(chosen, limits) {
    const [files, refusals] = [[...this.value.files], new Set()]
    for (const file of chosen) {
      if (file.size > limits?.file_bytes) refusals.add(limits.file_too_large.replace('{name}', () => file.name))
      else if (files.length >= limits?.files) refusals.add(limits.too_many_files)
      else {
        files.push({ key: newId(), name: file.name, size: file.size })
        keep(files.at(-1).key, file).catch(() => this.set({ problem: t(NOT_STORED) }))
      }
    }
    this.edit({ files, problem: [...refusals].join(' ') })
  }

  detach(entry) {
    this.edit({ files: this.value.files.filter(({ key }) => key !== entry.key) })
    forget(entry)
  }
}

export const draftOf = perSession((session) => new Draft(session))

/** So that a session finds its chain's draft and queue before the supervisor answers, or while that is down. */
export const rememberChain = (session, chain) => write(`chain.${session}`, chain.length > 1 ? chain : null)

export const chainOf = (session) => read(`chain.${session}`) ?? [session]

/** The ids of the session's chain, and its draft, which is kept under the first. */
export function useChain(session, view) {
  const chain = view?.chain ?? chainOf(session)
  const draft = draftOf(chain[0])
  React.useLayoutEffect(() => {
    rememberChain(session, chain)
    // Written in a successor that this browser did not yet know to be one.
    for (const other of chain.slice(1).map(draftOf)) if (!isEmpty(other.value)) draft.add(other.take())
  }, [String(chain)])
  return { chain, draft }
}
