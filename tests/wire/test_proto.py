import json
import subprocess
import sys

import pytest

from hushtally.pipelines.batch import run
from hushtally.runs.prepare import Request
from tests.support.deployment import ROOT, day, deploy, no_noise

OUTSIDE_CLIENT = """
import math, random, sys
from report_pb2 import ReportBatch

random.seed(1)
batch = ReportBatch(id=b"outside")
for client in range(20_000):
    truth = client < 5_000
    honest = random.random() < math.exp(2) / (math.exp(2) + 1)
    batch.reports.add(metric="crashed", time=1767225600, index=int(truth == honest))
open("outside.pb", "wb").write(batch.SerializeToString())
assert "hushtally" not in sys.modules
"""


def python(folder, *arguments):
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True)


@pytest.mark.parametrize("proto", ["report", "relay"])
def test_the_generated_modules_are_current(tmp_path, proto):
    outputs = (f"--python_out={tmp_path}", f"--pyi_out={tmp_path}")
    source = ("-Ihushtally/wire=protos", f"hushtally/wire/{proto}.proto")
    python(ROOT, "-m", "grpc_tools.protoc", *outputs, *source)
    for name in (f"hushtally/wire/{proto}_pb2.py", f"hushtally/wire/{proto}_pb2.pyi"):
        assert (ROOT / name).read_text() == (tmp_path / name).read_text(), "run `make protos`"


def test_reports_made_with_nothing_but_the_proto(tmp_path):
    python(
        tmp_path, "-m", "grpc_tools.protoc", f"-I{ROOT}/protos", "--python_out=.", "report.proto"
    )
    python(tmp_path, "-c", OUTSIDE_CLIENT)
    request = Request(inputs=[str(tmp_path / "outside.pb")], until=day(1))
    run(deploy(tmp_path), request, sampler=no_noise)
    result = json.loads((tmp_path / "releases/crashed/20260101T000000Z.json").read_text())
    counts = {row["value"]: row["count"] for row in result["estimates"]}
    assert result["noisy_total"] == 20_000
    assert counts == pytest.approx({"no": 15_000, "yes": 5_000}, abs=240)  # 4 standard errors
