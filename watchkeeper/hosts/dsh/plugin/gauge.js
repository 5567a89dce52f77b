// The figures from which the supervisor works out how much a model holds, and where DSH would compact.
import { isDeepSeek, modelName, selection } from './runtime.js'

// DSH does not expose the point at which it compacts, only what that is computed from.
async function sizes(dsh, route, last, compaction) {
  const info = await dsh.llm.resolveModelInfo(route.provider, route.model)
  const { config } = compaction ?? {}
  const own = config?.modelPolicies?.find((policy) => modelName(policy) === modelName(route))
  const { retainRatio, retainTokens } = (own?.retainTokens ?? own?.retainRatio) === undefined ? (config ?? {}) : own
  return {
    model: modelName(route),
    window: info.context?.contextWindow,
    reserved: (last && modelName(last) === modelName(route) ? last.maxTokens : undefined) ?? info.defaultMaxTokens,
    firm: isDeepSeek(dsh, route.provider),
    ...(config?.auto && {
      ratio: own?.thresholdRatio ?? config.thresholdRatio,
      headroom: own?.headroomTokens ?? config.headroomTokens,
      retainRatio,
      retainTokens,
      deferrable: typeof compaction.compactIfNeeded === 'function',
    }),
  }
}

export const compactionOf = (dsh, agent) => dsh.agentPresets.serviceFor(agent, 'compaction')

const measured = new WeakMap()

/** Measuring takes time for each message, and DSH's compaction is about to do the same. It is handed ours, once. */
function measureForBoth(meter, session) {
  const { measure } = Object.getPrototypeOf(meter)
  // First, so that a meter of another shape is left as it is.
  measured.set(session, measure.call(meter, session))
  meter.measure = function (subject, header) {
    const ours = measured.get(subject)
    measured.delete(subject)
    return ours && !header && ours.logRevision === subject.seq ? ours : measure.call(this, subject, header)
  }
  return measured.get(session)
}

export async function gauge(dsh, agent) {
  const { session } = agent
  const { systemTokens = 0, toolsTokens = 0 } = dsh.sessionProjections.stateOf(session, 'contextBreakdown')?.breakdown ?? {}
  return {
    ...(await sizes(dsh, selection(dsh, agent), session.requestHeader()?.config, compactionOf(dsh, agent))),
    used: measureForBoth(dsh.tokenMeter, session).totalTokens,
    fixed: systemTokens + toolsTokens,
  }
}

/** DSH looks up a preset's services only through an agent, so one is stood in for. */
function defaultCompaction(dsh) {
  const { owner, definitions, defaultId, serviceFor } = dsh.agentPresets
  const lookup = { owner, generationFor: () => definitions?.get(defaultId)?.generation }
  return Reflect.apply(serviceFor, lookup, [{}, 'compaction'])
}

export const defaultGauge = (dsh) =>
  sizes(dsh, dsh.agentDefaultModel.currentSelection(), undefined, defaultCompaction(dsh))

/** Every model, as a new session would have it. */
export async function catalog(dsh) {
  const providers = await Promise.allSettled(
    dsh.llm.listProviders().map(async ({ id: provider }) => {
      const [models, compaction] = [await dsh.llm.listModels(provider), defaultCompaction(dsh)]
      return Promise.all(models.map(({ id: model }) => sizes(dsh, { provider, model }, undefined, compaction)))
    }),
  )
  return providers.flatMap(({ value = [] }) => value)
}
