// Lines that a person sees in a session and its model never reads. In DSH only a slash command's result is one.
// The command's arguments are the notice's id and then its mark, if it has one: a fact for DSH's own log to keep.
//
//   stopped                a person stopped the session while it had no open turn
//   retired SUCCESSOR      it was handed off
//   reopened SUCCESSOR     that handoff was undone
import { N_, inChinese } from './words.js'

const NAME = 'watchkeeper'

// For when the supervisor may be down. It words all other notices.
const OWN_TEXTS = {
  stopped: N_('Stopped. watchkeeper starts nothing here until you write or resume.'),
  archived: N_('This session is archived, so watchkeeper leaves it stopped.'),
  kept: N_('Handed off. Your message is kept, and goes to the successor when watchkeeper runs again.'),
  reopened: N_('This session is open again.'),
  watching: N_('watchkeeper is watching.'),
  down: N_('The watchkeeper supervisor is not running.'),
}

const isNotice = ({ type, data }) => type === 'command/run' && data.name === NAME

/** The words of an event's mark. None for any other event. */
export const markOf = (event) => (isNotice(event) ? (event.data.args ?? '').split(' ').slice(2) : [])

export class Notices {
  #texts = new Map()

  constructor(dsh, link, home) {
    Object.assign(this, { dsh, link, home })
  }

  command = {
    name: NAME,
    description: 'Say whether watchkeeper is watching',
    handler: ({ agent, rawInput }) => ({
      kind: 'success',
      text: this.#texts.get(rawInput) ?? this.#worded(agent, this.link.endpoint ? 'watching' : 'down'),
    }),
  }

  /** Once for each id. It is in the log when this returns, and on disk when the result resolves. */
  async show(agent, id, text, ...mark) {
    const args = ['', id, ...mark].join(' ')
    if (!agent.session.snapshotEvents().some((event) => isNotice(event) && event.data.args === args)) {
      this.#texts.set(args, text)
      await this.dsh.commands
        .execute(agent, `/${NAME}${args}`, [], new AbortController().signal)
        .finally(() => this.#texts.delete(args))
    }
    await this.dsh.sessions.flush(agent.session)
  }

  /** The same for one of the plugin's own texts. `occasion` tells it from others of its kind. */
  say(agent, what, occasion, ...mark) {
    return this.show(agent, `${what}-${occasion}`, this.#worded(agent, what), ...mark)
  }

  /** Where the conversation may be in Chinese, in both languages. Telling for sure is the supervisor's job. */
  #worded({ session }, what) {
    const english = OWN_TEXTS[what]
    const title = session.snapshotEvents().findLast(({ type }) => type === 'session/title')?.data.title ?? ''
    const chinese = /\p{Script=Han}/u.test(title) && inChinese(this.home, english)
    return chinese ? `${chinese}\n${english}` : english
  }
}
