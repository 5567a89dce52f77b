// Moves text and files into and out of DSH's own composer.
import { React, service } from './dsh.js'

class Composer {
  get busy() {
    return ['adjudicating', 'submitting'].includes(this.input?.phase)
  }

  get takesText() {
    return Boolean(this.input && this.actions?.setDraft) && !this.busy
  }

  /** Appends all of it, or nothing and returns false. */
  add(session, { text, references = [], files }) {
    const { input, actions } = this
    const conversation = files.length ? service('conversation') : undefined
    if (!this.takesText || (files.length && !(conversation?.createDrafts && actions.addAttachments))) return false
    if (files.length) actions.addAttachments(conversation.createDrafts(session, files).map(({ id }) => id))
    if (text.trim()) {
      const before = input.draft.trim() ? `${input.draft}\n\n` : ''
      const shifted = references.map((reference) => ({ ...reference, offset: reference.offset + before.length }))
      // As plain text, the chips of @-mentions would turn into their paths.
      const chips = [...(input.occurrences ?? []), ...shifted]
      actions.setDraft(chips.length ? { text: before + text, references: chips } : before + text)
      actions.persistDraft?.()
    }
    return true
  }

  read() {
    const { draft = '', occurrences, attachmentIds = [] } = this.input ?? {}
    const attachments = service('conversation')?.resolveDraftAttachments?.(attachmentIds) ?? []
    return { text: draft, references: occurrences, files: attachments.map(({ file }) => file), attachments }
  }

  clear({ attachments }) {
    this.actions?.setDraft?.('')
    for (const { id } of attachments) this.actions?.removeAttachment?.(id)
  }
}

/** One object for the life of the component, which always sees the composer's latest state. */
export function useComposer({ useInput, inputActions }) {
  const [composer] = React.useState(() => new Composer())
  return Object.assign(composer, { input: useInput?.((input) => input), actions: inputActions })
}
