// Serves the supervisor's pages and API under /watchkeeper/, to whoever is logged in to DSH.
import { request } from 'node:http'
import { pipeline } from 'node:stream'
import { inChinese } from './words.js'

export const PREFIX = '/watchkeeper'

const HOP_BY_HOP = ['connection', 'keep-alive', 'upgrade', 'proxy-authorization', 'te', 'trailer']
const FOR_DSH_ONLY = ['cookie', 'origin', 'referer', 'host', 'authorization', 'expect']

const without = (headers, names) =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => !names.includes(name)))

const page = (error) =>
  '<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">' +
  '<meta name="color-scheme" content="light dark"><title>watchkeeper</title><link rel="icon" href="data:,">' +
  `<p style="max-width: 36em; margin: 15vh auto; padding: 0 1em; font: 16px/1.5 system-ui">${error}</p>`

/** A browser that went to the address gets a page, which asks again by itself. */
function refuse(res, status, error) {
  const wantsPage = res.req.headers.accept?.includes('text/html')
  const headers = wantsPage ? { 'content-type': 'text/html', refresh: '3' } : { 'content-type': 'application/json' }
  res.writeHead(status, { ...headers, 'cache-control': 'no-store' })
  res.end(wantsPage ? page(error) : JSON.stringify({ error }))
}

export const proxy = (ctx, link, home) => (req, res) => {
  const { pathname, search, searchParams } = new URL(req.url, 'http://dsh')
  const language = searchParams.get('lang') ?? req.headers['accept-language']
  const t = (english) => ((language?.startsWith('zh') && inChinese(home, english)) || english).replace('{host}', 'DSH')
  const rejection = ctx.connection.requestRejection(req)
  if (rejection) return refuse(res, rejection, t('Open this page from {host}, after logging in there.'))
  if (pathname === PREFIX) return void res.writeHead(308, { location: `${PREFIX}/${search}` }).end()

  const down = () => refuse(res, 503, t('The watchkeeper supervisor is not running.'))
  // Only a paired supervisor is sent our pass: whoever else listens on its old port gets nothing.
  if (!link.endpoint) return down()
  const upstream = request({
    host: '127.0.0.1',
    port: link.endpoint.port,
    agent: false,
    method: req.method,
    path: pathname.slice(PREFIX.length) + search,
    headers: {
      ...without(req.headers, [...HOP_BY_HOP, ...FOR_DSH_ONLY]),
      // Otherwise a refusal in mid-upload closes the socket, and the reset can overtake the answer.
      connection: 'keep-alive',
      authorization: `Bearer ${link.endpoint.pass}`,
      'x-forwarded-prefix': PREFIX,
    },
  })
  upstream.on('response', (reply) => {
    res.writeHead(reply.statusCode, without(reply.headers, [...HOP_BY_HOP, 'transfer-encoding']))
    res.flushHeaders()
    pipeline(reply, res, () => {})
  })
  upstream.on('error', () => res.headersSent || down())
  res.on('close', () => {
    // A browser reads the answer only after it has sent all of its upload.
    req.unpipe(upstream).resume()
    upstream.destroy()
  })
  req.pipe(upstream)
}
