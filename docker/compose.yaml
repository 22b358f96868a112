# Three coordinators behind nginx, two workers, MySQL, S3 and a second data centre.
# docs/deploy.md has the steps, and tests/e2e/test_deploy.py runs this file.
name: tributary

x-image: &image
  image: tributary
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *image
  restart: unless-stopped
  # Just over the nodes' shutdown.grace-period.
  stop_grace_period: 70s
  healthcheck:
    test:
      - CMD
      - bash
      - -c
      - >-
        exec 3<>/dev/tcp/127.0.0.1/8080 &&
        printf 'GET /health/ready HTTP/1.0\r\n\r\n' >&3 &&
        read -r _ status _ <&3 && ((status == 200))
    interval: 5s
    start_period: 60s

x-coordinator: &coordinator
  <<: *node
  environment:
    CLUSTER_SECRET: &cluster-secret ${CLUSTER_SECRET:?see docs/deploy.md}
    MYSQL_PASSWORD: &mysql-password ${MYSQL_PASSWORD:?see docs/deploy.md}
    S3_SECRET_KEY: &s3-secret-key ${S3_SECRET_KEY:?see docs/deploy.md}
  depends_on:
    mysql: {condition: service_healthy}
    s3: {condition: service_started}

x-worker: &worker
  <<: *node
  # Workers get the catalogs, with their secrets, from the coordinators.
  environment:
    CLUSTER_SECRET: *cluster-secret

services:
  coordinator-1:
    <<: *coordinator
    hostname: coordinator-1
    # The one build of the image, which all nodes use.
    build: {context: .., dockerfile: docker/Dockerfile}
    volumes: ["./coordinator:/etc/tributary:ro", "coordinator-1:/var/lib/tributary"]

  coordinator-2:
    <<: *coordinator
    hostname: coordinator-2
    volumes: ["./coordinator:/etc/tributary:ro", "coordinator-2:/var/lib/tributary"]

  coordinator-3:
    <<: *coordinator
    hostname: coordinator-3
    volumes: ["./coordinator:/etc/tributary:ro", "coordinator-3:/var/lib/tributary"]

  worker-1:
    <<: *worker
    hostname: worker-1
    volumes: ["./worker:/etc/tributary:ro", "worker-1:/var/lib/tributary"]

  worker-2:
    <<: *worker
    hostname: worker-2
    volumes: ["./worker:/etc/tributary:ro", "worker-2:/var/lib/tributary"]

  # The second data centre: a cluster of one node, with a secret of its own.
  east:
    <<: *node
    hostname: east
    environment:
      CLUSTER_SECRET: ${EAST_SECRET:?see docs/deploy.md}
    volumes: ["./east:/etc/tributary:ro", "east:/var/lib/tributary"]

  nginx:
    image: nginx:1.31-alpine
    restart: unless-stopped
    # Nobody signs in, so only this machine may connect.
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    # It looks the coordinators' addresses up only when it starts.
    depends_on:
      coordinator-1: {condition: service_healthy, restart: true}
      coordinator-2: {condition: service_healthy, restart: true}
      coordinator-3: {condition: service_healthy, restart: true}

  mysql:
    image: mysql:8.4
    restart: unless-stopped
    environment:
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
      MYSQL_USER: tributary
      MYSQL_PASSWORD: *mysql-password
    volumes: ["./mysql.sql:/docker-entrypoint-initdb.d/mysql.sql:ro", "mysql:/var/lib/mysql"]
    healthcheck:
      # By TCP, which is off until the first start has run mysql.sql.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1]
      interval: 5s
      start_period: 120s

  s3:
    image: minio/minio:RELEASE.2025-01-20T14-49-07Z
    restart: unless-stopped
    # A folder there is a bucket.
    entrypoint: [sh, -c, "mkdir -p /data/warehouse && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: tributary
      MINIO_ROOT_PASSWORD: *s3-secret-key
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes: ["s3:/data"]

  # A client, for `docker compose run --rm sql`.
  sql:
    <<: *image
    profiles: [client]
    entrypoint: [tributary, sql, --server, "http://nginx:8080", --user, admin]
    environment:
      HOME: /tmp
    volumes: ["./sample.sql:/sample.sql:ro"]

volumes:
  coordinator-1:
  coordinator-2:
  coordinator-3:
  worker-1:
  worker-2:
  east:
  mysql:
  s3:
