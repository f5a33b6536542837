import pytest

from tests.support.servers import Flink, Kafka


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    server = Kafka(tmp_path_factory.mktemp("kafka"))
    yield server
    server.stop()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, postgres):
    flink = Flink(tmp_path_factory.mktemp("flink"), {"LEDGER_PASSWORD": postgres.password})
    yield flink
    flink.stop()


@pytest.fixture
def flink(cluster):
    yield cluster
    cluster.cancel_all()
