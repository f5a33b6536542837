# One machine behind a TLS proxy. docs/one-machine.md says how to start it.
name: hushtally

services:
  hushtally:
    build:
      context: ../..
      dockerfile: deploy/one-machine/Dockerfile
    command:
      - up
      - /etc/hushtally/hushtally.toml
      - --host=0.0.0.0
      - --serve-host=0.0.0.0
      - --operator-host=0.0.0.0
      - --operator-port=9464
    environment:
      HUSHTALLY_PAGE_PASSWORD: ${HUSHTALLY_PAGE_PASSWORD:?set it to a password for the page}
    init: true
    restart: unless-stopped
    # Long enough to finish a release. One that is cut short is safe, and is done at the next start.
    stop_grace_period: 2m
    ports:
      # The page has no TLS, so only this machine may reach it.
      - 127.0.0.1:8081:8081
      # The exact counters, for a Prometheus on this machine.
      - 127.0.0.1:9464:9464
    volumes:
      # The folder and not the file, since an editor replaces the file.
      - .:/etc/hushtally:ro
      - data:/var/lib/hushtally

  proxy:
    image: caddy:2
    depends_on: [hushtally]
    restart: unless-stopped
    environment:
      HUSHTALLY_DOMAIN: ${HUSHTALLY_DOMAIN:?set it to the host name that devices post to}
    ports:
      - 80:80
      - 443:443
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data

volumes:
  # It holds the ledger. Never remove it, as `docker compose down --volumes` would.
  # Keep it on a local disk, because SQLite is unsafe on a network file system.
  data:
  certificates:
