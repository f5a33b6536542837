"""Missing Google credentials give a message. No real client is made, so none looks for them."""

import pytest
from google.auth.exceptions import DefaultCredentialsError

from hushtally.config.secrets import resolve_secret
from hushtally.errors import InputError, LedgerUnavailableError
from hushtally.storage import pubsub

pytestmark = pytest.mark.cloud


def without_credentials():
    raise DefaultCredentialsError("no credentials were found")


def test_a_secret(monkeypatch):
    monkeypatch.setattr(
        "google.cloud.secretmanager.SecretManagerServiceClient", without_credentials
    )
    with pytest.raises(LedgerUnavailableError, match=r"cannot read the secret .*no credentials"):
        resolve_secret("ledger_password", "secret:projects/p/secrets/s/versions/1")


def test_a_subscription(monkeypatch):
    monkeypatch.setattr("google.cloud.pubsub_v1.SubscriberClient", without_credentials)
    with pytest.raises(InputError, match=r"cannot use .*no credentials"):
        pubsub.checked_settings("projects/p/subscriptions/s")
