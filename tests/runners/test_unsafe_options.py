"""Beam's options that would leak a secret or lose reports."""

import pytest

from hushtally.errors import UsageError
from hushtally.runners.arguments import split_arguments


@pytest.mark.parametrize(
    "name", ["s3_secret_access_key", "s3_session_token", "azure_connection_string"]
)
def test_a_secret_never_travels_in_a_job(name):
    with pytest.raises(UsageError, match=f"--{name} would be stored") as refusal:
        split_arguments(["--runner=FlinkRunner", f"--{name}", "hunter2"])
    assert "hunter2" not in str(refusal.value)
    assert split_arguments([f"--{name}", "hunter2"])[1].get_all_options()[name] == "hunter2"


def test_flink_may_not_drop_state():
    with pytest.raises(UsageError, match="--allow_non_restored_state"):
        split_arguments(["--runner=FlinkRunner", "--allow_non_restored_state=true"])
