// The plugin's own sentences in other languages. The supervisor leaves them in the home, for when it is down.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'

// Marks a text for the catalogue.
export const N_ = (english) => english

export const wordsFile = (home) => join(home, 'dock-words.json')

export function inChinese(home, english) {
  try {
    return JSON.parse(readFileSync(wordsFile(home), 'utf8')).zh[english]
  } catch {
    return undefined
  }
}
