# A fleet on one machine. For real use, replace `temporal` with your cluster or Temporal Cloud.
name: perdure

x-perdure: &perdure
  build: { context: .., dockerfile: deploy/Dockerfile }
  init: true
  restart: unless-stopped
  depends_on:
    postgres: { condition: service_healthy }
    temporal: { condition: service_healthy }

x-fleet: &fleet
  TEMPORAL_ADDRESS: temporal:7233
  PERDURE_STORE: postgresql://perdure:${POSTGRES_PASSWORD:?choose a password of letters and digits}@postgres/perdure
  PERDURE_ENCRYPTION_KEY:

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: perdure
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [store:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=perdure]
      interval: 2s
      retries: 30

  temporal:
    image: temporalio/temporal
    restart: unless-stopped
    command:
      - server
      - start-dev
      - --ip=0.0.0.0
      - --db-filename=/home/temporal/temporal.db
      - --search-attribute=PerdurePhase=Keyword
      - --search-attribute=PerdureWaiting=Bool
      - --dynamic-config-value=history.transferProcessorMaxPollRPS=2000
      - --dynamic-config-value=system.enableActivityEagerExecution=true
    ports: ["127.0.0.1:8233:8233"]
    volumes: [temporal:/home/temporal]
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, --namespace=default]
      interval: 2s
      retries: 30

  agents:
    <<: *perdure
    command: [worker, --role, agents, --metrics, "0.0.0.0:9464"]
    deploy: { replicas: 2 }
    environment:
      <<: *fleet
      PERDURE_MODEL:
      ANTHROPIC_API_KEY:
      DEEPSEEK_API_KEY:
      OPENAI_API_KEY:
      OPENROUTER_API_KEY:

  workspace:
    <<: *perdure
    command: [worker, --role, workspace, --workspace, main, --metrics, "0.0.0.0:9464"]
    environment: *fleet
    # The home holds the call ledger, so it must last as long as the files do.
    volumes: [files:/workspace, ledger:/var/lib/perdure]

  cli:
    <<: *perdure
    profiles: [cli]
    restart: "no"
    environment: *fleet

volumes: { store: {}, temporal: {}, files: {}, ledger: {} }
