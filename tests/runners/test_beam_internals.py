"""Each test fails if an upgrade of Beam moves or changes something that we rely on."""

import logging
import shlex
import sys
import time

import apache_beam as beam
import grpc
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability import local_job_service
from apache_beam.runners.portability.fn_api_runner import worker_handlers
from apache_beam.runners.portability.fn_api_runner.fn_runner import ExtendedProvisionInfo

from hushtally.errors import UsageError
from hushtally.runners import beam_internals
from hushtally.runners.beam_internals import transforms_before
from hushtally.transforms import new_pipeline


def test_the_parser_knows_the_options_of_every_class_and_raises_our_error():
    parser = beam_internals.option_parser()
    known, rest = parser.parse_known_args(["--runner=X", "--job_endpoint", "y", "in", "--runn=Z"])
    assert (known.runner, known.job_endpoint, rest) == ("X", "y", ["in", "--runn=Z"])
    with pytest.raises(UsageError, match="direct_num_workers"):
        parser.parse_known_args(["--direct_num_workers=many"])


def test_default_flags_reach_a_job_server_and_yield_to_the_users():
    def job_servers_options(parser):
        parser.add_argument("--only_default")
        parser.add_argument("--also_given")

    options = PipelineOptions(["--also_given=user"])
    beam_internals.add_default_flags(options, ["--only_default=ours", "--also_given=ours"])
    sent = options.get_all_options(add_extra_args_fn=job_servers_options)
    assert (sent["only_default"], sent["also_given"]) == ("ours", "user")


def test_the_local_runner_runs_a_job_and_appends_the_step_to_an_error():
    pipeline = beam.Pipeline(beam_internals.local_batch_runner(), PipelineOptions([]))
    pipeline | beam.Create([0]) | "Divide" >> beam.Map(lambda number: 1 / number)
    with pytest.raises(Exception, match="Divide") as raised:
        pipeline.run()
    assert beam_internals.without_step_name(str(raised.value)).endswith("division by zero")


@pytest.fixture
def addresses(monkeypatch):
    """Records where gRPC servers are told to listen, and binds them to loopback regardless."""
    asked, make_server = [], grpc.server

    def server(*args, **kwargs):
        made = make_server(*args, **kwargs)
        bind = made.add_insecure_port
        made.add_insecure_port = lambda address: asked.append(address) or bind("localhost:0")
        return made

    monkeypatch.setattr(grpc, "server", server)
    return asked


def test_the_servers_for_local_workers_listen_on_loopback(addresses):
    options = PipelineOptions(["--direct_running_mode=multi_threading"])
    pipeline = beam.Pipeline(beam_internals.local_batch_runner(), options)
    pipeline | beam.Create([0])
    with beam_internals.loopback_only():
        pipeline.run().wait_until_finish()
    assert set(addresses) == {"localhost:0"}
    assert worker_handlers.grpc is grpc


def test_a_worker_process_logs_over_loopback_and_its_output_is_captured(addresses, caplog):
    caplog.set_level(logging.INFO, "apache_beam.worker")
    command = f"{shlex.quote(sys.executable)} -c 'import sys; sys.stderr.write(\"from a worker\")'"
    worker = local_job_service.SubprocessSdkWorker(
        command.encode(), "localhost:0", ExtendedProvisionInfo()
    )
    with beam_internals.loopback_only(), beam_internals.worker_output_logged():
        worker.run()
    assert addresses == ["localhost:0"]
    deadline = time.monotonic() + 30
    while "from a worker" not in caplog.messages:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_transforms_before_a_collection_can_be_found():
    pipeline = new_pipeline()
    ours, other = beam.Create([1]), beam.Create([2])
    pipeline | "Other" >> other
    tagged = pipeline | ours | beam.FlatMap(lambda each: [each]).with_outputs("side", main="main")
    found = transforms_before((tagged.main, tagged.side) | beam.Flatten())
    assert [any(each is known for each in found) for known in (ours, other)] == [True, False]
