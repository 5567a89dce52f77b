// DSH's permission modes, and the directories in which `workspace-write` may write.
import { tmpdir } from 'node:os'

export function permissions(dsh) {
  const presets = dsh.permissionPresets
  return {
    default: presets.defaultPreset,
    sandboxes: Object.fromEntries(presets.names.map((name) => [name, presets.resolve(name).sandbox])),
    temporary: ['/tmp', tmpdir()],
    workspaces: dsh.workspaceRegistry.list().map(({ path }) => path),
  }
}
