// Whether a new session could call its model and run a command. No key is read here: DSH looks for it itself.
import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { permissions } from './permissions.js'
import { modelName } from './runtime.js'

const NOTHING = process.platform === 'win32' ? ['cmd', '/c', 'exit', '0'] : ['true']
const PROBE_MS = 5000

const reason = (error) =>
  error.code === 'SANDBOX_UNAVAILABLE' ? 'DSH found none' : String(error.stderr || error.message).trim()

async function runConfined(dsh, mode) {
  if (mode === 'danger-full-access') return
  const { argv } = await dsh.sandbox.confine(NOTHING, dsh.sandboxPolicy.resolve({ mode: 'read-only' }))
  await promisify(execFile)(argv[0], argv.slice(1), { timeout: PROBE_MS, windowsHide: true })
}

export async function readiness(dsh) {
  const route = dsh.agentDefaultModel.currentSelection()
  const permission = dsh.permissionPresets.defaultPreset
  // A provider lists no models until it has its key.
  const [models, sandbox] = await Promise.allSettled([
    dsh.llm.listModels(route.provider),
    runConfined(dsh, dsh.permissionPresets.resolve(permission).sandbox),
  ])
  return {
    model: modelName(route),
    offered: models.value?.length ?? 0,
    modelError: models.reason && reason(models.reason),
    permissions: permissions(dsh),
    sandboxError: sandbox.reason && reason(sandbox.reason),
  }
}
