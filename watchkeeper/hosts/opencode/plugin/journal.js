// What opencode does not record of a session: its turns, stops and handoffs. One line of JSON for each entry.
// It lies beside opencode's database, is written with or without a supervisor, and is read by every instance.
import { appendFileSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'

export const dataFolder = () => join(process.env.XDG_DATA_HOME || join(homedir(), '.local', 'share'), 'opencode')
const folder = () => join(dataFolder(), 'watchkeeper')
const stat = (file) => statSync(file, { throwIfNoEntry: false })

function parse(line, index) {
  try {
    return { ...JSON.parse(line), seq: index + 1 }
  } catch {
    return { type: 'torn', time: 0, seq: index + 1 }
  }
}

/** The sessions that were written to after `since`, or while no supervisor listened. */
export function changedSince(since) {
  const names = stat(folder()) ? readdirSync(folder()) : []
  const isNews = (name) => name.endsWith('.unheard') || (since && stat(join(folder(), name))?.mtimeMs > since)
  return names.filter(isNews).map((name) => name.split('.')[0])
}

export class Journal {
  #entries = []
  #size = 0
  #directory

  constructor(session) {
    const base = join(folder(), encodeURIComponent(session))
    Object.assign(this, { file: `${base}.jsonl`, flag: `${base}.unheard` })
  }

  get entries() {
    if ((stat(this.file)?.size ?? 0) !== this.#size) {
      const bytes = stat(this.file) ? readFileSync(this.file) : ''
      this.#size = bytes.length
      const [head, ...lines] = String(bytes).split('\n')
      this.#directory = parse(head).directory
      this.#entries = lines.map(parse)
    }
    return this.#entries
  }

  /** The first line names it. Undefined until there is a journal. */
  get directory() {
    return this.entries && this.#directory
  }

  begin(directory) {
    if (stat(this.file)) return
    mkdirSync(folder(), { recursive: true, mode: 0o700 })
    writeFileSync(this.file, JSON.stringify({ directory }), { mode: 0o600 })
  }

  last(...types) {
    return this.entries.findLast(({ type }) => types.includes(type))
  }

  all(type) {
    return this.entries.filter((entry) => entry.type === type)
  }

  /** A line begins with its newline, so one that was torn spoils no other. */
  append(entry, heard) {
    const [{ entries }, line] = [this, `\n${JSON.stringify(entry)}`]
    if (!heard) writeFileSync(this.flag, '')
    appendFileSync(this.file, line)
    this.#size += Buffer.byteLength(line)
    entries.push({ ...entry, seq: entries.length + 1 })
    return entries.at(-1)
  }

  markHeard() {
    rmSync(this.flag, { force: true })
  }

  delete() {
    for (const file of [this.file, this.flag]) rmSync(file, { force: true })
  }
}
