#!/bin/sh
# Calls `hushtally run` or `hushtally stream` with this cluster's options. Options that you pass
# override them.
set -eu
command=${1:?usage: hushtally-on-flink run|stream CONFIG ...}
config=${2:?name the configuration}
shift 2
[ "$command" != stream ] || set -- --expansion-service=127.0.0.1:8097 "$@"
exec hushtally "$command" "$config" --runner=PortableRunner --job_endpoint=127.0.0.1:8099 \
  --environment_type=EXTERNAL --environment_config=127.0.0.1:50000 \
  --parallelism=2 "$@"
