// Loaded into the lab's DSH only: hands the login URL to the test, and ends DSH if the test process is killed.
import { createHash } from 'node:crypto'
import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs'

export const inject = ['connection', 'webServer']

// To load this one addon, DSH's packager compares 3,700 unpacked files with its own again: a sixth of a lab's CPU.
const ADDON = /@deepseek-ai\/node-addon-system-.*/
const unpackAndLoad = process.dlopen
process.dlopen = (module, path, ...flags) => {
  const hash = createHash('sha256').update(readFileSync(path)).digest('hex')
  const unpacked = `${process.env.PKG_NATIVE_CACHE_PATH}/pkg/${hash}/${path.match(ADDON)}`
  return unpackAndLoad(module, existsSync(unpacked) ? unpacked : path, ...flags)
}

export function apply(ctx, { loginFile, ownerPid }) {
  ctx.get('loader').await().then(() => {
    const url = ctx.connection.authenticatedUrl(ctx.webServer.getOrigin())
    writeFileSync(`${loginFile}.draft`, JSON.stringify({ pid: process.pid, url }))
    renameSync(`${loginFile}.draft`, loginFile)
  })
  // As a client does that withdraws the request.
  const cancelIfAsked = ({ reason }, next) => (reason?.includes('CANCELLED') ? 'cancelled' : next())
  ctx.on('approval/request', cancelIfAsked, { prepend: true })
  setInterval(() => {
    try {
      process.kill(ownerPid, 0)
    } catch {
      process.exit(1)
    }
  }, 1000).unref()
}
