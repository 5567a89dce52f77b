// What a script needs of DSH that a person at its page sees, or does with a button.
import { running } from './background.js'
import { load } from './runtime.js'

export const scriptOps = (dsh, retired, feed) => ({
  commands: () => [undefined, ...dsh.agents.list()].flatMap((agent) => dsh.commands.list(agent)).map(({ name }) => name),

  /** Whether a turn runs, or DSH will begin one by itself: for a goal's next round, or with a subagent's report. */
  async goesOn({ session }) {
    const { subagents, goal_armed } = running(dsh, session, retired.predecessors(session))
    const goesOn = subagents.length > 0 || goal_armed || dsh.agents.get(session)?.status === 'running'
    await feed.drain(session)
    return goesOn
  },

  /** Disarmed, so that it starts nothing before the task does. */
  async setGoal({ session, objective }) {
    const agent = await load(dsh, session)
    dsh.goals.create(agent, { objective })
    dsh.goals.disarm(agent)
    await dsh.sessions.flush(agent.session)
  },

  async stop({ session }) {
    const agent = await load(dsh, session)
    const goal = dsh.goals.get(agent)
    // In a round, the stop itself pauses the goal.
    if (agent.status !== 'running' && goal?.activation === 'armed') dsh.goals.pause(agent, goal)
    await dsh.sessionController.cancel({ sessionId: session })
    await dsh.sessions.flush(agent.session)
    await feed.drain(session)
  },
})
