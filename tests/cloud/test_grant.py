"""deploy/dataflow/grant.sh, with stand-ins for `gcloud` and `sleep` as its whole PATH."""

import re
import subprocess

import pytest

from tests.support.deployment import ROOT

pytestmark = pytest.mark.cloud

VARIABLES = ("PROJECT", "REGION", "REPOSITORY", "SUBSCRIPTION", "SECRET")
ACCOUNT = "hushtally@project.iam.gserviceaccount.com"
# Time is the number of sleeps so far. Storage learns of the account later than the other services.
GCLOUD = f"""#!/bin/sh
read -r now <clock
refuse() {{ echo "ERROR: (gcloud) $1" >&2; exit 1; }}
case "$*" in
*describe*) [ "$DELAY" -eq 0 ] || refuse NOT_FOUND; exit 0 ;;
*create*) echo "$*" >>done; exit 0 ;;
*"$DENIED"*) refuse "PERMISSION_DENIED: the caller lacks setIamPolicy" ;;
*storage*) known=$((2 * DELAY)) ;;
*) known=$DELAY ;;
esac
[ "$now" -ge "$known" ] || refuse "INVALID_ARGUMENT: Service account {ACCOUNT} does not exist."
echo "$*" >>done
"""
SLEEP = "#!/bin/sh\nread -r now <clock\necho $((now + 1)) >clock\n"


def grant(folder, delay, denied="nothing"):
    """Returns the finished script, the calls that succeeded, and the number of its waits."""
    for name, text in {"gcloud": GCLOUD, "sleep": SLEEP, "clock": "0\n", "done": ""}.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    variables = {each: each.lower() for each in (*VARIABLES, "OUTPUT_BUCKET", "PRIVATE_BUCKET")}
    script = subprocess.run(
        [ROOT / "deploy/dataflow/grant.sh"],
        cwd=folder,
        env={"PATH": str(folder), "DELAY": str(delay), "DENIED": denied, **variables},
        capture_output=True,
        text=True,
        check=False,
    )
    return script, (folder / "done").read_text(), int((folder / "clock").read_text())


@pytest.mark.parametrize("delay", [0, 3], ids=["known account", "new account"])
def test_every_role_is_granted_once_iam_knows_the_account(tmp_path, delay):
    script, calls, waits = grant(tmp_path, delay)
    assert (script.returncode, waits) == (0, 2 * delay), script.stderr
    assert ("service-accounts create" in calls) == bool(delay)
    assert re.findall(r"update (\S+) --clear-soft-delete", calls) == ["gs://private_bucket"]
    binding = rf"binding (\S+) .*--role=roles/(\S+) .*--member=serviceAccount:{ACCOUNT}"
    assert re.findall(binding, calls) == [
        ("project", "dataflow.worker"),
        ("project", "dataflow.viewer"),
        ("repository", "artifactregistry.reader"),
        ("secret", "secretmanager.secretAccessor"),
        ("subscription", "pubsub.subscriber"),
        ("subscription", "pubsub.viewer"),
        ("gs://output_bucket", "storage.objectAdmin"),
        ("gs://output_bucket", "storage.legacyBucketReader"),
        ("gs://private_bucket", "storage.objectAdmin"),
        ("gs://private_bucket", "storage.legacyBucketReader"),
    ]


def test_it_gives_up_on_an_account_that_never_appears(tmp_path):
    script, _, waits = grant(tmp_path, 1000)
    assert (script.returncode, waits) == (1, 30)
    assert "Run this script again" in script.stderr


def test_another_refusal_is_shown_at_once(tmp_path):
    script, calls, waits = grant(tmp_path, 0, denied="secrets")
    assert (script.returncode, waits) == (1, 0)
    assert "PERMISSION_DENIED" in script.stderr
    assert "pubsub" not in calls
