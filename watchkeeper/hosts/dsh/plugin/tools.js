// Lets the supervisor look at the directory before a turn's first tool changes it.
import { setTimeout as delay } from 'node:timers/promises'
import { PATIENCE_MS } from '../../plugin/patience.js'
import { isSubagent, lastTurn } from './runtime.js'

export function announceTools(dsh, feed, patience, link) {
  const announced = new WeakMap()
  const announce = async ({ id }) => {
    const time = Date.now()
    await feed.drain(id)
    await Promise.race([link.ask('beforeTools', { session: id, time }), delay(PATIENCE_MS, null, { ref: false })])
  }
  return async ({ agent }, next) => {
    if (!agent || isSubagent(agent.session) || !patience.asking) return next()
    const turn = lastTurn(dsh, agent.session)
    if (announced.get(agent)?.turn !== turn) announced.set(agent, { turn, heard: announce(agent) })
    await announced.get(agent).heard
    return next()
  }
}
