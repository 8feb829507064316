# docs/live.md says how to use it. Secrets come from the environment, or from a file named .env.
x-reinforge: &reinforge
  build: .
  image: reinforge:local
  restart: unless-stopped
  init: true

x-database: &database postgresql+psycopg://reinforge:${POSTGRES_PASSWORD:-}@postgres/reinforge

services:
  bot:
    <<: *reinforge
    # Time to cancel orders, end a training and save the historic predictions.
    stop_grace_period: 60s
    # Here freqtrade keeps one database for dry runs and another for real trades.
    working_dir: /freqtrade/user_data
    volumes:
      - ./user_data:/freqtrade/user_data
    # The entry point has the API server listen on the container's address, and only the host's
    # loopback leads there. Do not combine it with `network_mode: host`.
    entrypoint: [python, -P, -m, reinforge.cli.container]
    ports:
      - 127.0.0.1:8080:8080
    # All of .env reaches the bot: FREQTRADE__TELEGRAM__TOKEN, FREQTRADE__EXCHANGE__PASSWORD, ...
    env_file:
      - path: .env
        required: false
    environment:
      FREQTRADE__EXCHANGE__API_KEY:
      FREQTRADE__EXCHANGE__KEY:  # freqtrade's older name, which a config's api_key outranks
      FREQTRADE__EXCHANGE__SECRET:
      REINFORGE_STORAGE_URL: *database
    command: >
      trade --userdir /freqtrade/user_data --config config.json
      --strategy ${STRATEGY:-ReinforgeStrategy} --freqaimodel ${MODEL:-Reinforge}

  tensorboard:
    <<: *reinforge
    profiles: [tensorboard]
    volumes:
      - ./user_data:/freqtrade/user_data:ro
    ports:
      - 127.0.0.1:6006:6006
    entrypoint: tensorboard --logdir user_data/models --host tensorboard

  dashboard:
    <<: *reinforge
    profiles: [dashboard]
    volumes:
      - ./user_data:/freqtrade/user_data
    ports:
      - 127.0.0.1:8081:8081
    environment:
      DATABASE: *database
      STUDIES:
    entrypoint: [sh, -c, 'exec optuna-dashboard --host dashboard --port 8081 "$${STUDIES:-$$DATABASE}"']

  postgres:
    image: postgres:17
    profiles: [cluster]
    restart: unless-stopped
    environment:
      POSTGRES_USER: reinforge
      POSTGRES_PASSWORD:  # it refuses to start without one
    volumes:
      - studies:/var/lib/postgresql/data

  scheduler:
    <<: *reinforge
    profiles: [cluster]
    entrypoint: dask scheduler --host scheduler --no-dashboard

  worker:
    <<: *reinforge
    profiles: [cluster]
    depends_on: [postgres, scheduler]
    deploy:
      replicas: ${WORKERS:-2}
    entrypoint: dask worker tcp://scheduler:8786 --nthreads 1 --no-dashboard

volumes:
  studies:
