# Three nodes on one machine, with TLS and authentication. See docs/deploy.md.
name: flotilla

x-node: &node
  image: ${FLOTILLA_IMAGE:-flotilla:0.1.0}
  # The name is not ours in any registry.
  pull_policy: ${FLOTILLA_PULL_POLICY:-never}
  restart: unless-stopped
  stop_grace_period: 60s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  mem_limit: 2g
  environment:
    FLOTILLA_FOUNDERS: n1=n1:7401,n2=n2:7401,n3=n3:7401
    FLOTILLA_SECRET_FILE: /etc/flotilla/credentials/secret
    FLOTILLA_ADMIN_PASSWORD_FILE: /etc/flotilla/credentials/admin-password
    FLOTILLA_TLS_CERT_FILE: /etc/flotilla/credentials/tls.crt
    FLOTILLA_TLS_KEY_FILE: /etc/flotilla/credentials/tls.key
    FLOTILLA_RELOAD_INTERVAL: 10s
    # For `docker compose exec n1 flotilla ...`.
    TMPDIR: /var/lib/flotilla
    FLOTILLA_ENDPOINTS: n1:7400,n2:7400,n3:7400
    FLOTILLA_TLS_CA: /etc/flotilla/credentials/ca.crt
    FLOTILLA_USER: admin
    FLOTILLA_PASSWORD_FILE: /etc/flotilla/credentials/admin-password

x-credentials: &credentials
  type: bind
  source: ./credentials/node
  target: /etc/flotilla/credentials
  read_only: true
  bind: {create_host_path: false, selinux: z}

services:
  n1:
    <<: *node
    command: [serve, --name=n1]
    ports: ["127.0.0.1:7400:7400", "127.0.0.1:7402:7402"]
    volumes: ["n1:/var/lib/flotilla", *credentials]
  n2:
    <<: *node
    command: [serve, --name=n2]
    ports: ["127.0.0.1:7410:7400", "127.0.0.1:7412:7402"]
    volumes: ["n2:/var/lib/flotilla", *credentials]
  n3:
    <<: *node
    command: [serve, --name=n3]
    ports: ["127.0.0.1:7420:7400", "127.0.0.1:7422:7402"]
    volumes: ["n3:/var/lib/flotilla", *credentials]

volumes:
  n1:
  n2:
  n3:
