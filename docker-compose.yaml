# Airflow with benchwatch, on one host. `make .env` writes the secrets; then `docker compose up --build`.
name: benchwatch

x-airflow: &airflow
  build: {context: ., target: airflow, args: {AIRFLOW_UID: "${AIRFLOW_UID:-50000}"}}
  init: true
  restart: unless-stopped
  environment: &environment
    AIRFLOW_HOME: /opt/benchwatch/airflow
    AIRFLOW__CORE__DAGS_FOLDER: /opt/benchwatch/dags
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__EXECUTOR: LocalExecutor
    AIRFLOW__CORE__PARALLELISM: "${PARALLELISM:-8}"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /opt/benchwatch/airflow/passwords.json
    AIRFLOW__CORE__FERNET_KEY: "${FERNET_KEY:?run make .env}"
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: "postgresql+psycopg2://airflow:${POSTGRES_PASSWORD:?run make .env}@postgres:5432/airflow"
    AIRFLOW__API__BASE_URL: "http://127.0.0.1:${PORT:-8080}"
    AIRFLOW__API__SECRET_KEY: "${API_SECRET_KEY:?run make .env}"
    AIRFLOW__API_AUTH__JWT_SECRET: "${JWT_SECRET:?run make .env}"
    # These are passed on only if they are set.
    BENCHWATCH_SITE:
    GOOGLE_APPLICATION_CREDENTIALS:
    BIGQUERY_EMULATOR_HOST:
    STORAGE_EMULATOR_HOST:
  volumes:
    - ./dags:/opt/benchwatch/dags:ro
    - ./include:/opt/benchwatch/include:ro
    - ./var:/opt/benchwatch/var
    - airflow:/opt/benchwatch/airflow
  depends_on:
    init: {condition: service_completed_successfully}

x-with-the-api: &with-the-api
  <<: *airflow
  depends_on:
    api-server: {condition: service_healthy}

x-health: &health {interval: 30s, timeout: 30s, retries: 5, start_period: 2m}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment: {POSTGRES_USER: airflow, POSTGRES_DB: airflow, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?run make .env}"}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      <<: *health
      interval: 5s
      test: [CMD, pg_isready, --host=localhost, --port=5432, --username=airflow]

  init:
    <<: *airflow
    restart: "no"
    environment:
      <<: *environment
      ADMIN_PASSWORD: "${ADMIN_PASSWORD:?run make .env}"
    command:
      - sh
      - -ec
      - |
        airflow db migrate
        umask 077
        python -c 'import json, os; print(json.dumps({"admin": os.environ["ADMIN_PASSWORD"]}))' \
          >"$$AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE"
    depends_on:
      postgres: {condition: service_healthy}

  api-server:
    <<: *airflow
    command: [airflow, api-server, --host=0.0.0.0, --port=8080]
    ports: ["127.0.0.1:${PORT:-8080}:8080"]
    healthcheck:
      <<: *health
      interval: 10s
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://localhost:8080/execution/health"]

  # All share the volume that holds the task logs, so none serves them.
  scheduler:
    <<: *with-the-api
    command: [airflow, scheduler, --skip-serve-logs]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type=SchedulerJob, --local]

  triggerer:
    <<: *with-the-api
    command: [airflow, triggerer, --skip-serve-logs]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type=TriggererJob, --local]

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type=DagProcessorJob, --local]

  bigquery:
    profiles: [emulators]
    build: {context: ., target: emulators}
    init: true
    command: [local-bigquery, --host=0.0.0.0, --port=9050, --data-dir=/data]
    ports: ["127.0.0.1:9050:9050"]
    volumes: [bigquery:/data]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import socket; socket.create_connection(('localhost', 9050))"]

  storage:
    profiles: [emulators]
    build: {context: ., target: emulators}
    init: true
    command: [gcp-storage-emulator, start, --host=0.0.0.0, --port=9023, --in-memory, --default-bucket=benchmarks]
    ports: ["127.0.0.1:9023:9023"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import socket; socket.create_connection(('localhost', 9023))"]

volumes: {airflow: {}, postgres: {}, bigquery: {}}
