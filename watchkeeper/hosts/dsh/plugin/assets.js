// Serves the dock's modules and words, to whoever is logged in to DSH. They must load while the supervisor is down too.
import { readFile } from 'node:fs/promises'
import { wordsFile } from './words.js'

export const DOCK_PREFIX = '/watchkeeper-dock'

const NAME = new RegExp(`^${DOCK_PREFIX}/([a-z-]+\\.(js|css|json))$`)
const TYPES = { js: 'text/javascript; charset=utf-8', css: 'text/css; charset=utf-8', json: 'application/json' }

export const assets = (ctx, home) => async (req, res) => {
  const rejection = ctx.connection.requestRejection(req)
  if (rejection) return void res.writeHead(rejection).end()
  const [, name, ending] = NAME.exec(req.url) ?? []
  // There are no words until a supervisor has run.
  const [file, ifMissing] = name === 'words.json' ? [wordsFile(home), '{}'] : [new URL(`dock/${name}`, import.meta.url)]
  const body = name && (await readFile(file).catch(() => ifMissing))
  if (!body) return void res.writeHead(404).end()
  res.writeHead(200, { 'content-type': TYPES[ending], 'cache-control': 'no-cache' }).end(body)
}
