// Runs the person's check as DSH's shell tool runs a command: same executor, sandbox policy and environment.
import { failure, load, requireProject } from './runtime.js'

const UNCONFINED = 'danger-full-access'

// Both streams go in one, in their order. Nothing but bubblewrap would end the command if DSH were killed, so a
// watcher in its process group does.
const PRELUDE =
  process.platform === 'win32'
    ? ''
    : '(kill -0 $PPID && { while kill -0 $PPID; do sleep 1; done; kill -KILL -- -$$; } &) >/dev/null 2>&1; exec 2>&1; '

async function run(dsh, stops, { session, command, timeoutMs }, signal) {
  const agent = await load(dsh, session)
  stops.requireUnarchived(agent)
  requireProject(agent.session.header)
  if (agent.status === 'running') throw failure('not-now', 'The session is running.')
  const shell = dsh.agentPresets.serviceFor(agent, 'shell') ?? dsh.shell
  const policies = dsh.agentPresets.serviceFor(agent, 'sandboxPolicy') ?? dsh.sandboxPolicy
  const sandboxPolicy = policies?.resolve({ session: agent.session })
  if (!shell || !sandboxPolicy || (sandboxPolicy.mode !== UNCONFINED && shell.sandboxMode === undefined))
    throw failure('sandbox', "DSH has no shell that runs under this session's sandbox.")
  const [began, timeout] = [performance.now(), AbortSignal.timeout(timeoutMs)]
  const spec = shell.resolve({
    command: PRELUDE + command,
    workdir: sandboxPolicy.workspaceRoot,
    dshEnv: dsh.shellEnv.collect({ agent }),
    sandboxPolicy,
    onExpiry: 'none', // its own timeout is at most ten minutes
    signal: AbortSignal.any([signal, timeout]),
  })
  const { exitCode, stdout, stderr } = await (await shell.execute(spec)).result()
  if (signal.aborted) throw failure('not-now', 'The check was called off.')
  return {
    exitCode,
    timedOut: timeout.aborted,
    tookMs: Math.round(performance.now() - began),
    sandbox: sandboxPolicy.mode,
    output: stdout.text + stderr.text,
  }
}

export class Checks {
  /** The latest of each session. */
  #latest = new Map()

  constructor(dsh, stops) {
    Object.assign(this, { dsh, stops })
  }

  /** One at a time in a session. Whatever it leaves running in its process group is killed. */
  runCommand = async (args) => {
    const [earlier, own] = [this.#latest.get(args.session), new AbortController()]
    earlier?.own.abort()
    const result = Promise.allSettled([earlier?.result]).then(() => run(this.dsh, this.stops, args, own.signal))
    this.#latest.set(args.session, { id: args.id, own, result })
    try {
      return await result
    } catch (error) {
      throw own.signal.aborted ? failure('not-now', 'The check was called off.') : error
    } finally {
      own.abort()
      if (this.#latest.get(args.session)?.own === own) this.#latest.delete(args.session)
    }
  }

  abortCommand = ({ session, id }) => {
    const latest = this.#latest.get(session)
    if (latest?.id === id) latest.own.abort()
  }

  abortAll() {
    for (const { own } of this.#latest.values()) own.abort()
  }
}
