// Takes a host's provider keys out of what goes to the supervisor.

export const SECRET_FIELD = /(key|token|secret|access|refresh|authorization)$/i
// What a local server takes in place of a key, such as "ollama", may also be a name.
const isKey = (value) => typeof value === 'string' && value.length >= (/\d/.test(value) ? 12 : 20)

/** The values of all the fields, however deep, whose names match. */
export function fields(object, name) {
  const found = []
  JSON.stringify(object, (key, value) => (name.test(key) && found.push(value), value))
  return found
}

export class KnownKeys {
  /** As they are spelt in JSON, the longest first. One that was replaced may still be in a history. */
  #forms = []

  add(values) {
    const keys = values.filter(isKey).map((key) => key.replace(/^Bearer /, ''))
    const forms = keys.filter(isKey).flatMap((key) => [JSON.stringify(key).slice(1, -1), encodeURIComponent(key)])
    this.#forms = [...new Set([...this.#forms, ...forms])].sort((a, b) => b.length - a.length)
  }

  mask(json) {
    return this.#forms.reduce((text, form) => text.replaceAll(form, '[masked]'), json)
  }
}
