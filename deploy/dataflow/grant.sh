#!/bin/sh
# Creates the service account for the launcher and the workers, and grants the roles that they need.
set -eu
: "${PROJECT:?}" "${REGION:?}" "${REPOSITORY:?}" "${SUBSCRIPTION:?}" "${SECRET:?}"
: "${OUTPUT_BUCKET:?}" "${PRIVATE_BUCKET:?}"
export CLOUDSDK_CORE_PROJECT="$PROJECT"
account="hushtally@$PROJECT.iam.gserviceaccount.com"
grant() { gcloud "$@" --member="serviceAccount:$account"; }

gcloud iam service-accounts describe "$account" >/dev/null 2>&1 ||
  gcloud iam service-accounts create hushtally
grant projects add-iam-policy-binding "$PROJECT" --role=roles/dataflow.worker
grant artifacts repositories add-iam-policy-binding "$REPOSITORY" --location="$REGION" \
  --role=roles/artifactregistry.reader
grant secrets add-iam-policy-binding "$SECRET" --role=roles/secretmanager.secretAccessor
# These roles let the job read the subscription, rewind it and check its retention setting.
for role in subscriber viewer; do
  grant pubsub subscriptions add-iam-policy-binding "$SUBSCRIPTION" --role="roles/pubsub.$role"
done
for bucket in "$OUTPUT_BUCKET" "$PRIVATE_BUCKET"; do
  for role in objectAdmin legacyBucketReader; do
    grant storage buckets add-iam-policy-binding "gs://$bucket" --role="roles/storage.$role"
  done
done
