import json

import pytest
from hushtally_client import Telemetry

from tests.support.deployment import write_config
from tests.support.invoking import invoke


@pytest.mark.parametrize("key", ["device_epsilon", "epsilon"])
def test_an_infinite_epsilon_is_refused_at_once(tmp_path, key):
    manifest = json.loads(invoke("manifest", write_config(tmp_path, more='default = "no"')).stdout)
    (manifest if key in manifest else manifest["metrics"]["crashed"])[key] = float("inf")
    with pytest.raises(ValueError, match="must be finite"):
        Telemetry(json.dumps(manifest), "http://127.0.0.1:1/v1/reports", tmp_path / "device")
