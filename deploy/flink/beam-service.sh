#!/bin/sh
# Starts Beam's job server or expansion service. Run it in the job manager's network namespace.
set -eu
case "${1:-}" in
job-server)
  set -- org.apache.beam.runners.flink.FlinkJobServerDriver \
    --flink-master=127.0.0.1:8081 --artifacts-dir=/data/artifacts \
    --job-host=127.0.0.1 --job-port=8099 --artifact-port=0 --expansion-port=0
  ;;
expansion)
  # EMBEDDED runs Kafka's reader inside the task manager. All the jars are already on its class
  # path, so one small placeholder jar is staged instead of them.
  set -- org.apache.beam.sdk.expansion.service.ExpansionService 8097 \
    --defaultEnvironmentType=EMBEDDED --experiments=use_deprecated_read \
    --filesToStage=/opt/staged.jar
  ;;
*)
  echo "usage: beam-service job-server|expansion" >&2
  exit 2
  ;;
esac
exec java -Xmx768m -Dlog4j2.level=INFO -Djava.net.preferIPv4Stack=true \
  --add-opens=java.base/java.lang=ALL-UNNAMED --add-opens=java.base/java.util=ALL-UNNAMED \
  --add-opens=java.base/java.nio=ALL-UNNAMED -cp '/opt/flink/lib/*' "$@"
