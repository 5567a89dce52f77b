// The socket to the supervisor: find it, pair with it, answer its calls, and dial again when it goes away.
//
// Frames are JSON. {id, op, args} is a call, answered by {re, value} or {re, error}; {op, args} needs no answer.
// A long frame goes as binary pieces and then an empty text message, to stay under the server's message limit.
import { createHash, createHmac, randomBytes, timingSafeEqual } from 'node:crypto'
import { existsSync, rm, statSync, writeFileSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'

const REDIAL_MS = 250
const PAIRING_MS = 5000
const PIECE_BYTES = 1 << 20
const BACKLOG_BYTES = 32 << 20

// The port is signed too, so a stranger on a stale port cannot relay the exchange to the real supervisor.
const prove = (endpoint, role, ...nonces) =>
  createHmac('sha256', endpoint.token)
    .update([role, endpoint.port, ...nonces].join(':'))
    .digest('hex')

function same(given, expected) {
  const [a, b] = [Buffer.from(String(given)), Buffer.from(expected)]
  return a.length === b.length && timingSafeEqual(a, b)
}

// Half a surrogate pair is legal in JavaScript and in no UTF-8 decoder.
function encode(frame) {
  const text = JSON.stringify(frame)
  return text.includes('\\ud')
    ? JSON.stringify(frame, (_, value) => (typeof value === 'string' ? value.toWellFormed() : value))
    : text
}

function transmit(socket, text) {
  if (text.length < PIECE_BYTES) return socket.send(text)
  const bytes = Buffer.from(text)
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) socket.send(bytes.subarray(at, at + PIECE_BYTES))
  socket.send('')
}

export class Link {
  /** The supervisor's port and our pass, only while it has proved itself. */
  endpoint
  #socket
  #timer
  #closed = false
  #lastId = 0
  #asked = new Map()
  #firstDial = Promise.withResolvers()

  /** `withoutKeys` takes the host's credentials out of a frame. `route` is where the supervisor serves this host. */
  constructor(home, route, withoutKeys) {
    Object.assign(this, { home, route, withoutKeys })
  }

  /**
   * `handlers` has `hello()`, the `ops` that the supervisor may call, `onUp()` and `onDown()`.
   * Resolves once the first dial has succeeded or failed.
   */
  open(handlers) {
    Object.assign(this, handlers)
    this.#dial()
    return this.#firstDial.promise
  }

  async #dial() {
    const file = join(this.home, 'endpoint.json')
    let written, endpoint, socket
    try {
      written = statSync(file).mtimeMs
      endpoint = JSON.parse(await readFile(file, 'utf8'))
      if (this.#closed) return
      socket = this.#socket = new WebSocket(`ws://127.0.0.1:${Number(endpoint.port)}${this.route}`)
    } catch {
      return this.#redial()
    }
    const nonce = randomBytes(32).toString('hex')
    const pass = `wkp_${randomBytes(32).toString('base64url')}`
    const passFile = join(this.home, 'passes', createHash('sha256').update(pass).digest('hex'))
    const limit = setTimeout(() => drop(), PAIRING_MS).unref()
    const drop = () => {
      socket.onopen = socket.onmessage = socket.onclose = socket.onerror = null
      clearTimeout(limit)
      socket.close()
      this.endpoint = undefined
      rm(passFile, () => {})
      for (const settle of this.#asked.values()) settle()
      this.onDown()
      this.#redial()
    }
    const pair = ({ nonce: theirs, proof }) => {
      if (!same(proof, prove(endpoint, 'supervisor', nonce, theirs))) return drop()
      // A sandboxed agent can read the token, but cannot write in the home.
      if (!existsSync(join(this.home, 'passes', `pairing-${proof}`))) return drop()
      // A stranger could have taken our call, and then passed it on to a supervisor that began later on the same port.
      if (statSync(file).mtimeMs !== written) return drop()
      clearTimeout(limit)
      writeFileSync(passFile, '', { mode: 0o600 })
      socket.send(encode({ proof: prove(endpoint, 'plugin', nonce, theirs), pass, hello: this.hello() }))
      this.endpoint = { port: endpoint.port, pass }
      this.onUp()
      this.#firstDial.resolve()
    }
    socket.onclose = socket.onerror = drop
    socket.onopen = () => socket.send(encode({ nonce }))
    socket.onmessage = ({ data }) => {
      try {
        const frame = JSON.parse(data)
        if (!this.endpoint) pair(frame)
        else if (frame.op) this.#answer(socket, frame)
        else this.#asked.get(frame.re)?.(frame.value)
      } catch {
        drop()
      }
    }
  }

  tell(op, args) {
    if (!this.endpoint) return
    // A frozen supervisor must not fill the host's memory. It catches up from the log after the next dial.
    if (this.#socket.bufferedAmount > BACKLOG_BYTES) this.hangUp()
    else transmit(this.#socket, this.withoutKeys(encode({ op, args })))
  }

  /** Resolves to the supervisor's answer, or to undefined once it is gone. */
  ask(op, args) {
    if (!this.endpoint) return Promise.resolve()
    const id = ++this.#lastId
    transmit(this.#socket, this.withoutKeys(encode({ id, op, args })))
    return new Promise((resolve) => this.#asked.set(id, resolve)).finally(() => this.#asked.delete(id))
  }

  close() {
    this.#closed = true
    clearTimeout(this.#timer)
    this.hangUp()
  }

  hangUp() {
    this.#socket?.onclose?.()
  }

  #redial() {
    this.#firstDial.resolve()
    if (!this.#closed) this.#timer = setTimeout(() => this.#dial(), REDIAL_MS).unref()
  }

  async #answer(socket, { id, op, args }) {
    let reply
    try {
      reply = encode({ re: id, value: (await this.ops[op](args)) ?? null })
    } catch (error) {
      const code = error?.details?.reason ?? error?.code
      reply = encode({ re: id, error: { message: String(error?.message ?? error), code: String(code ?? '') } })
    }
    if (socket.readyState === WebSocket.OPEN) transmit(socket, this.withoutKeys(reply))
  }
}
