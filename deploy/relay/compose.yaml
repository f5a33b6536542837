# A relay behind a TLS proxy. docs/relay.md says how to start it.
name: hushtally-relay

services:
  relay:
    build:
      context: ../..
      dockerfile: deploy/one-machine/Dockerfile
    command: [relay, serve, /var/lib/hushtally, --host=0.0.0.0]
    init: true
    restart: unless-stopped
    volumes:
      - data:/var/lib/hushtally

  proxy:
    image: caddy:2
    depends_on: [relay]
    restart: unless-stopped
    environment:
      HUSHTALLY_DOMAIN: ${HUSHTALLY_DOMAIN:?set it to the host name of the relay}
    ports:
      - 80:80
      - 443:443
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data

volumes:
  # Keep it on a local disk, and never restore it from a backup: docs/relay.md says why.
  data:
  certificates:
