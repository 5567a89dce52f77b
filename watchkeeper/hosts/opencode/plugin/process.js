// What kind of opencode this process is.
import { isMainThread } from 'node:worker_threads'

// The TUI has its server in a worker.
const words = isMainThread ? process.argv.slice(2) : []
const command = words.find((word, at) => !word.startsWith('-') && words[at - 1] !== '--log-level')
const isInteractive = words.some((word) => ['-i', '--interactive', '--mini'].includes(word))

export const isServer = ['serve', 'web'].includes(command)

/** Such as `opencode run`, which ends with its turn, and `opencode models`, which has none. */
export const isOneOff = Boolean(command) && !isServer && command !== 'acp' && !isInteractive

/** The home whose supervisor started this opencode, if one did. An agent's commands inherit the variable. */
export const servedHome = command === 'serve' ? process.env.WATCHKEEPER_SERVES : undefined
