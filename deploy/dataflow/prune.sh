#!/bin/sh
# Schedules `hushtally prune` as a daily Cloud Run job, which deletes the reports past `retention`.
# Run it after grant.sh, and again whenever you push a new launcher image.
set -eu
: "${PROJECT:?}" "${REGION:?}" "${IMAGES:?}" "${SUBNETWORK:?}"
export CLOUDSDK_CORE_PROJECT="$PROJECT"
account="hushtally@$PROJECT.iam.gserviceaccount.com"
job=hushtally-prune

gcloud run jobs deploy "$job" --region="$REGION" --image="$IMAGES/launcher" \
  --command=hushtally --args=prune,/template/hushtally.toml \
  --service-account="$account" --subnet="${SUBNETWORK##*/}" --memory=2Gi --task-timeout=6h
gcloud run jobs add-iam-policy-binding "$job" --region="$REGION" \
  --member="serviceAccount:$account" --role=roles/run.invoker
gcloud scheduler jobs describe "$job" --location="$REGION" >/dev/null 2>&1 ||
  gcloud scheduler jobs create http "$job" --location="$REGION" --schedule="17 3 * * *" \
    --uri="https://run.googleapis.com/v2/projects/$PROJECT/locations/$REGION/jobs/$job:run" \
    --http-method=POST --oauth-service-account-email="$account"
