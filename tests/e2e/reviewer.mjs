// Asks a model before a tool runs, and names no session, as DSH's automatic review does.
export const inject = ['llm']

export function apply(ctx) {
  ctx.on('tools/pre-execute', async (call, next) => {
    if (JSON.stringify(call.arguments).includes('to-be-reviewed')) {
      const messages = [{ role: 'user', content: [{ type: 'text', text: 'the-review' }] }]
      for await (const _ of ctx.llm.stream({ provider: 'deepseek-official', model: 'deepseek-flash', messages }));
    }
    return next()
  })
}
