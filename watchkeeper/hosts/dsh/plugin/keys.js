// Takes DSH's provider keys out of what goes to the supervisor, which knows only those in DSH's usual places.
import { fields, KnownKeys, SECRET_FIELD } from '../../plugin/keys.js'

export const PROVIDER_CHANGES = [
  'credentials/record-updated',
  'credentials/reference-updated',
  'llm/adapters-updated',
  'settings/document-updated',
]

export class Keys extends KnownKeys {
  constructor(dsh) {
    super()
    this.dsh = dsh
  }

  async read() {
    const { credentials, settings } = this.dsh
    try {
      const names = fields(settings.describe({ redactSecrets: true }).map(({ value }) => value), /^apiKeyEnv$/)
      const named = await Promise.all(names.map((name) => credentials.resolve(name)))
      const records = await Promise.all((await credentials.listRecords()).map(({ key }) => credentials.readRecord(key)))
      this.add([...named.map((found) => found?.value), ...fields(records, SECRET_FIELD)])
    } catch {
      // A DSH that lacks these services is reported when it connects.
    }
  }
}
