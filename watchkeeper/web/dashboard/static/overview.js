// The report costs as much as its period holds, so after each one the server gets a rest many times as long.
import { coalesced, load, prefix } from './live.js'
import { morph } from './morph.js'
import { steadily } from './steady.js'
import './page.js'
import './requests.js'

const REST_FACTOR = 30

let shownFor = null
let restsUntil = 0
let timer = null

function query() {
  const given = [...new URLSearchParams(location.search)]
  return String(new URLSearchParams(given.filter(([name]) => ['hours', 'report', 'lang', 'theme'].includes(name))))
}

const loadReport = coalesced(async () => {
  const started = performance.now()
  shownFor = query()
  const fresh = (await load(`${prefix}/report?${shownFor}`))?.getElementById('report')
  if (fresh) steadily(() => morph(document.getElementById('report'), fresh))
  restsUntil = performance.now() + (performance.now() - started) * REST_FACTOR
})

document.addEventListener('refreshed', () => {
  clearTimeout(timer)
  timer = setTimeout(loadReport, query() === shownFor ? restsUntil - performance.now() : 0)
})
loadReport()
