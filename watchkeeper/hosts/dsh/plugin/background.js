// What sessions have started that outlasts a turn: jobs, subagents, reminders and terminals.

const MOST_IDLE_SUBAGENTS = 10

/** A session that DSH has lost, like a DSH without the service, has none. */
export async function orNone(list) {
  try {
    return [...(await list())]
  } catch {
    return []
  }
}

/** What one of `caller`'s listing tools shows to the session `id`, which stays cold if it is. */
export const listedBy = (dsh, caller, name, id, exec = { arguments: {} }) =>
  orNone(() => dsh.tools.get(name, caller).execute(exec.arguments, { ...exec, agent: dsh.agents.get(id) ?? { id } }))

export const jobsOf = (dsh, id) => orNone(() => dsh.jobs.list(id).filter(({ owner }) => owner === id))

export const childrenOf = (dsh, id) => orNone(() => dsh.subagents.listChildren(id))

// Their service is private to the tools.
export const terminalsOf = (dsh, id) => listedBy(dsh, dsh.agents.get(id), 'terminal_list', id)

/** The one shell in which some presets run every command. Unlike the usual shell tool, theirs takes nothing else. */
export const shellsOf = (dsh, id) =>
  orNone(() => {
    const agent = dsh.agents.get(id)
    const { parameters } = dsh.tools.get('bash', agent) ?? dsh.tools.get('pwsh', agent)
    if (Object.keys(parameters.properties).join() !== 'command') return []
    return dsh.agentPresets.serviceFor(agent, 'terminals').list(agent)
  })

// The same after a reload of the plugin, which kills nothing.
const PROCESS = `${process.pid}-${Math.round(performance.timeOrigin)}`

/**
 * What will wake the session `id` when it ends, with what it has inherited from the sessions `earlier`.
 * It is asked before each step, so it reads only memory.
 */
export function running(dsh, id, earlier) {
  const owners = [id, ...earlier]
  const jobs = owners.flatMap((each) => dsh.jobs?.list(each).filter(({ owner }) => owner === each) ?? [])
  const live = jobs.filter(({ status }) => status === 'running')
  const children = [...(dsh.subagents?.manager?.resident?.values() ?? [])]
  const agent = dsh.agents.get(id)
  return {
    jobs: live.map((job) => job.id),
    commands: Object.fromEntries(live.map((job) => [job.id, job.label])),
    subagents: children.filter(({ parent }) => owners.includes(parent.id)).map(({ childId }) => childId),
    goal_armed: Boolean(agent) && dsh.goals?.get(agent)?.activation === 'armed',
    process: PROCESS,
  }
}

/** One line for each thing that these sessions have going, with the id that its tools take. */
export async function background(dsh, sessions) {
  const all = async (of) => (await Promise.all(sessions.toReversed().map((id) => of(dsh, id)))).flat()
  const jobs = (await all(jobsOf)).filter(({ status }) => ['running', 'stopping'].includes(status))
  const reminders = await all((_, sessionId) => orNone(() => dsh.schedule.list({ sessionId })))
  const isOpen = ({ status }) => status.kind !== 'exited'
  const [terminals, shells] = [(await all(terminalsOf)).filter(isOpen), (await all(shellsOf)).filter(isOpen)]
  // One that runs outside DSH has no agent.
  const atWork = ({ id }) => dsh.agents.get(id) || dsh.subagents.manager?.resident?.has(id)
  const children = await all(childrenOf)
  const idle = children.filter((child) => child.mode === 'continuable' && !atWork(child)).slice(-MOST_IDLE_SUBAGENTS)
  return [
    ...jobs.map(({ id, label }) => `job ${id}: ${label}`),
    ...children.filter(atWork).map(({ id, label = '' }) => `subagent ${id}: ${label}`),
    ...reminders.map(({ id, kind, scheduledAt, title, prompt }) => {
      const due = ['at', 'after'].includes(kind) ? 'due at' : 'recurring, next at'
      return `reminder ${id} (${due} ${scheduledAt}): ${title}: ${prompt}`
    }),
    ...terminals.map(({ sessionId, name, type }) => `terminal ${sessionId}: ${name ?? type}`),
    ...(shells.length ? ['the shell, with its directory, variables and background processes'] : []),
    ...idle.map(({ id, label }) => `subagent ${id} (idle until it is sent a message): ${label}`),
  ]
}
