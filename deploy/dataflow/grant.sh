#!/bin/sh
# Creates the service account for the launcher and the workers, and grants the roles that they need.
# It also turns off soft delete on the private bucket.
# It is safe to run again. Whoever launches the job needs roles/dataflow.developer, and
# roles/iam.serviceAccountUser on this account.
#
# These roles come from reading the code, and have not been tried on Dataflow. If a launch is refused:
# 1. Wait ten minutes for the roles to apply, and launch again.
# 2. Find the missing permission in the error, the job's log, or `console_logs` in the staging folder,
#    and grant it on that one resource. A Shared VPC's subnetwork needs roles/compute.networkUser, for
#    this account and for Dataflow's service agent.
# 3. If none is named, grant roles/viewer, which Google asks for. Remove it if that does not help.
set -eu
: "${PROJECT:?}" "${REGION:?}" "${REPOSITORY:?}" "${SUBSCRIPTION:?}" "${SECRET:?}"
: "${OUTPUT_BUCKET:?}" "${PRIVATE_BUCKET:?}"
export CLOUDSDK_CORE_PROJECT="$PROJECT"
account="hushtally@$PROJECT.iam.gserviceaccount.com"
waits_left=30

# Each service learns of a new account in its own time, so any grant may have to wait for it.
grant() {
  until said=$(gcloud --quiet "$@" --member="serviceAccount:$account" 2>&1); do
    case $said in
    *"$account"*"does not exist"*) ;;
    *)
      printf '%s\n' "$said" >&2
      exit 1
      ;;
    esac
    if [ "$waits_left" -eq 0 ]; then
      echo "IAM still does not know $account after five minutes. Run this script again." >&2
      exit 1
    fi
    echo "Waiting for IAM to know $account." >&2
    waits_left=$((waits_left - 1))
    sleep 10
  done
}

gcloud iam service-accounts describe "$account" >/dev/null 2>&1 ||
  gcloud iam service-accounts create hushtally
# dataflow.viewer stands in for roles/viewer, which could read most of the project.
for role in worker viewer; do
  grant projects add-iam-policy-binding "$PROJECT" --role="roles/dataflow.$role" --condition=None
done
grant artifacts repositories add-iam-policy-binding "$REPOSITORY" --location="$REGION" \
  --role=roles/artifactregistry.reader
grant secrets add-iam-policy-binding "$SECRET" --role=roles/secretmanager.secretAccessor
# These roles let the job read the subscription, rewind it and check its settings.
for role in subscriber viewer; do
  grant pubsub subscriptions add-iam-policy-binding "$SUBSCRIPTION" --role="roles/pubsub.$role"
done
# These roles let retention remove every generation of a file, and see whether soft delete is on.
for bucket in "$OUTPUT_BUCKET" "$PRIVATE_BUCKET"; do
  for role in objectAdmin legacyBucketReader; do
    grant storage buckets add-iam-policy-binding "gs://$bucket" --role="roles/storage.$role"
  done
done
# By default, Cloud Storage can restore deleted reports for a week.
gcloud --quiet storage buckets update "gs://$PRIVATE_BUCKET" --clear-soft-delete
echo "$account has its roles. They can take several minutes to apply."
