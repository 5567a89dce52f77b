// The host half of the plugin: what the supervisor needs done inside DSH's process. It decides nothing.
import { readFileSync } from 'node:fs'
import { Link } from '../../plugin/link.js'
import { Patience } from '../../plugin/patience.js'
import { DOCK_PREFIX, assets } from './assets.js'
import { Checks } from './checks.js'
import { setInbox } from './delivery.js'
import { Feed } from './feed.js'
import { Gate } from './gate.js'
import { catalog, defaultGauge } from './gauge.js'
import { history } from './history.js'
import { askForHome } from './home.js'
import { dropImages } from './images.js'
import { confirmingDeletions, keepOursInOrder } from './inbox.js'
import { passOnWhatRuns } from './inheritance.js'
import { PROVIDER_CHANGES, Keys } from './keys.js'
import { ModelOps } from './models.js'
import { Notices } from './notices.js'
import { permissions } from './permissions.js'
import { Progress } from './progress.js'
import { PREFIX, proxy } from './proxy.js'
import { readiness } from './readiness.js'
import { Requests } from './requests.js'
import { Retired, retirementOps } from './retired.js'
import { isQuit, isSubagent, missing, services } from './runtime.js'
import { scriptOps } from './scripts.js'
import { sessionOps } from './sessions.js'
import { Spending } from './spending.js'
import { Stops } from './stops.js'
import { supplyThinking } from './thinking.js'
import { announceTools } from './tools.js'
import { Unwatched } from './unwatched.js'

export const name = 'watchkeeper'
export const inject = ['connection', 'sessionController', 'webServer']

// Raise it, here and in host.py, whenever one side could not work with the other as it was.
const PROTOCOL = 2

const STEERING = [
  'A user message that arrives while you are in the middle of a task is a steering note.',
  'It corrects or adds to the task that you are working on; it is not a new task,',
  'and it does not cancel the current one unless it says so.',
  'Apply it from your next action, keep the work that it does not affect, and carry on until the whole task is done.',
  'Where it conflicts with an earlier instruction from the user, the note wins.',
].join(' ')

function version(dsh) {
  try {
    return JSON.parse(readFileSync(dsh.profileContext.installAnchor, 'utf8')).version
  } catch {
    return 'unknown'
  }
}

/** One run per effect id at a time, answered only after the events that it caused are on their way. */
function asEffects(ops, feed) {
  const running = new Map()
  const wrap = (op) => async (args) => {
    const key = `${args.session} ${args.id}`
    if (!running.has(key))
      running.set(
        key,
        (async () => op(args))().finally(() => running.delete(key)),
      )
    return running.get(key).finally(() => feed.drain(args.session))
  }
  return Object.fromEntries(Object.entries(ops).map(([key, op]) => [key, wrap(op)]))
}

export function apply(ctx, config) {
  const home = config?.home ?? askForHome(ctx)
  const dsh = services(ctx)
  const keys = new Keys(dsh)
  const link = new Link(home, '/plugin', (text) => keys.mask(text))
  const retired = new Retired(home, ctx.logger)
  const notices = new Notices(dsh, link, home)
  const stops = new Stops(dsh, notices)
  const spending = new Spending(dsh, link, retired, home, ctx.logger)
  const requests = new Requests(dsh, link, retired)
  const feed = new Feed(dsh, link, retired, new Unwatched(home), spending, requests)
  const patience = new Patience(link)
  const gate = new Gate(dsh, patience, feed, retired, notices)
  const models = new ModelOps(dsh)
  const checks = new Checks(dsh, stops)
  const progress = new Progress(dsh)

  function meet(agent) {
    if (isSubagent(agent.session)) return
    const { cancel } = Object.getPrototypeOf(agent)
    agent.cancel = (cause, options) => {
      for (const listener of [feed, stops]) listener.overhear(agent, cause)
      const act = () => cancel.call(agent, cause, options)
      return isQuit(cause) ? act() : confirmingDeletions(agent, act)
    }
    const { remove } = Object.getPrototypeOf(agent.inbox)
    agent.inbox.remove = (id) => confirmingDeletions(agent, () => remove.call(agent.inbox, id))
    keepOursInOrder(agent)
    retired.learn(agent.id, agent.session.snapshotEvents())
  }

  // DSH outlives a supervisor that started it, and would die at its next write to the closed pipe.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {})

  ctx.on('session/event', (session, event) => feed.push(session, event))
  ctx.on('agent/assistant-stream', ({ agent, frame }) => progress.hear(agent, frame))
  ctx.on('llm/stream', supplyThinking(dsh), { prepend: true })
  // Behind that one, which may make the request a second time.
  ctx.on('llm/stream', (request, next) => spending.count(request, next))
  ctx.on('agent/created', ({ agent }) => meet(agent))
  for (const agent of dsh.agents.list()) meet(agent)
  // Ahead of DSH's automatic compaction, which listens to the same event.
  ctx.on('agent/pre-step', (step, next) => gate.beforeStep(step, next), { prepend: true })
  requests.listen(ctx)
  ctx.on('tools/execute', announceTools(dsh, feed, patience, link), { prepend: true })
  passOnWhatRuns(ctx, dsh, retired)
  for (const change of PROVIDER_CHANGES) {
    ctx.on(change, () => link.tell('catalog', {}))
    ctx.on(change, () => void keys.read())
  }

  ctx.effect(() => ctx.webServer.register({ kind: 'prefix', path: PREFIX, handler: proxy(ctx, link, home) }))
  ctx.effect(() => ctx.webServer.register({ kind: 'prefix', path: DOCK_PREFIX, handler: assets(ctx, home) }))
  ctx.inject(['commands'], (scope) => void scope.effect(() => scope.commands.register(notices.command)))
  ctx.inject(['systemPrompt'], (scope) => {
    scope.effect(() => scope.systemPrompt.section({ name: 'watchkeeper:steering', order: 700, text: STEERING }))
  })

  const { addWorkspace, open, facts, ...sessionEffects } = sessionOps(ctx, dsh, stops, progress)
  const handlers = {
    hello: () => ({
      protocol: PROTOCOL,
      pid: process.pid,
      version: version(dsh),
      loginUrl: ctx.connection.authenticatedUrl(
        `${ctx.webServer.getOrigin?.() ?? `http://${ctx.webServer.host}:${ctx.webServer.port}`}/`,
      ),
      missing: missing(dsh),
    }),
    ops: {
      addWorkspace,
      open,
      facts,
      ...scriptOps(dsh, retired, feed),
      history: history(dsh, retired),
      askModel: models.askModel,
      abortCall: models.abortCall,
      runCommand: (args) => checks.runCommand(args).finally(() => feed.drain(args.session)),
      abortCommand: checks.abortCommand,
      ping: () => true,
      readiness: () => readiness(dsh),
      permissions: () => permissions(dsh),
      catalog: () => catalog(dsh),
      defaultGauge: () => defaultGauge(dsh),
      loaded: (args) => feed.loaded(args),
      read: (args) => feed.read(args),
      stored: (args) => feed.stored(args),
      ...asEffects(
        {
          ...sessionEffects,
          ...retirementOps(dsh, retired, notices),
          setInbox: setInbox(dsh, home, retired, stops),
          selectModel: models.selectModel,
          probe: progress.probe,
          answer: requests.answer,
          dropImages: dropImages(dsh),
        },
        feed,
      ),
    },
    onUp: () => patience.reportMissed(),
    onDown() {
      feed.reset()
      models.abortAll()
      checks.abortAll()
    },
  }
  ctx.effect(() => {
    // Other rows are still loading, and would be reported as missing.
    Promise.resolve(dsh.loader?.await())
      .catch(() => {})
      .then(() => keys.read())
      .then(() => link.open(handlers))
    return () => link.close()
  })
}
