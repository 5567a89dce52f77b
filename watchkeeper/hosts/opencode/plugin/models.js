// The models that opencode has, and the one that a session is on.
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { fields, SECRET_FIELD } from '../../plugin/keys.js'
import { failure, modelName, modelRef } from './api.js'
import { dataFolder } from './journal.js'
import { isUser } from './messages.js'

export class Catalog {
  constructor(api, keys) {
    Object.assign(this, { api, keys })
  }

  /** Only the fields named here leave the plugin: opencode's answer has the API keys in it. */
  async read() {
    const [{ providers }, config] = await Promise.all([this.api.get('/config/providers'), this.api.get('/config')])
    const logins = await readFile(join(dataFolder(), 'auth.json'), 'utf8').then(JSON.parse).catch(() => ({}))
    this.keys.add(fields([providers, config.provider, logins], SECRET_FIELD))
    const models = providers.flatMap((provider) =>
      Object.entries(provider.models).map(([id, { limit, capabilities, cost }]) => ({
        model: `${provider.id}/${id}`,
        window: limit.context,
        input: limit.input,
        output: limit.output,
        priced: cost?.input > 0,
        seesImages: capabilities.input.image,
      })),
    )
    const outputMax = Number(process.env.OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX) || undefined
    const { auto, reserved } = config.compaction ?? {}
    return (this.known = { models, default: config.model, compacts: auto !== false, reserved, outputMax })
  }

  async find(model) {
    return (this.known ?? (await this.read())).models.find((each) => each.model === model)
  }

  async agent(name) {
    const [agents, config] = await Promise.all([this.api.get('/agent'), this.api.get('/config')])
    return agents.find((agent) => agent.name === (name ?? config.default_agent ?? 'build'))
  }

  async defaultFor(agent) {
    const own = (await this.agent(agent))?.model
    return own ? modelName(own) : (this.known ?? (await this.read())).default
  }
}

export async function selectModel(session, { model, expected }) {
  await session.load()
  const history = await session.messages()
  const current = await session.model(history)
  if (current === model || (expected && current !== expected)) return current
  if (!(await session.instance.catalog.find(model))) throw failure('model', `opencode has no model ${model}.`)
  const earlier = history.findLast((message) => isUser(message) && modelName(message.info.model) === model)
  const variant = earlier?.info.model.variant
  // The TUI goes on sending the model that the person last had.
  session.record('switched', { model, variant, persons: session.journal.last('switched', 'chosen')?.persons ?? current })
  await session.store({ ...session.settings(history), model: modelRef(model), variant }, [])
  return model
}

/** Keeps our switch in a person's message, unless they have chosen a model since, or nobody is there to end it. */
export function keepSwitch(session, message) {
  const { choices, link } = session.instance
  const switched = session.journal.last('switched', 'chosen')
  if (switched?.type !== 'switched') return
  const isResent = modelName(message.model) === switched.persons && choices.latest < switched.time
  if (!isResent || !link.endpoint) session.record('chosen')
  else if (switched.model !== switched.persons) message.model = { ...modelRef(switched.model), variant: switched.variant }
}
