# A DSH overlay under which nothing leaves the machine. offline.py gives the environment that it reads.

# Telemetry, and the extra fields that DSH adds to model requests
- {id: session-telemetry-otel, disabled: true}
- {id: desktop-product-telemetry, disabled: true}
- {id: product-analytics, disabled: true}
- {id: session-log-deepseek, disabled: true}
- {id: plugin-package-inventory-deepseek, disabled: true}

# Signing in to a DeepSeek account
- {id: deepseek-account, disabled: true}
- {id: account-controller, disabled: true}
- {id: llm-deepseek-account, disabled: true}
- {id: ui-settings-account, disabled: true}

# The agent's web tools
- {id: web-deepseek-api, disabled: true}
- {id: web-fetch-http, disabled: true}
- {id: web-search-deepseek, disabled: true}

# A model call for the title would use up a step of the script.
- {id: session-title-llm, disabled: true}

# Provider deepseek-official, on the Anthropic wire
- id: llm-deepseek
  config:
    retryPolicy:
      mode: normal
      maxRetries: !!js Number(process.env.WATCHKEEPER_OFFLINE_RETRIES)
    streamIdleTimeoutMs: !!js Number(process.env.WATCHKEEPER_OFFLINE_IDLE_MS)
    models:
      - id: deepseek-flash
        contextWindow: 1000000
        inputModalities: [text, image]
        systemPromptUpdate: in-history
        toolUpdate: addition-only
      - id: deepseek-v4-pro
        contextWindow: 1000000
      - id: mock-small
        contextWindow: 32000
        maxTokens: 2000

# Provider backup, on the OpenAI wire
- id: llm-pi-ai
  config:
    providers:
      backup:
        api: openai-completions
        baseURL: !!js "`${process.env.DEEPSEEK_BASE_URL}/v1`"
        apiKeyEnv: DEEPSEEK_API_KEY
        retryPolicy:
          mode: normal
          maxRetries: !!js Number(process.env.WATCHKEEPER_OFFLINE_RETRIES)
        models:
          - id: backup-1
            contextWindow: 200000
            maxTokens: 8000
          - id: backup-2
            contextWindow: 2000000
            maxTokens: 8000
