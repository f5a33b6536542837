import pytest

from hushtally.intake import addresses
from hushtally.intake.addresses import AddressCounts, Senders


def sender(peer, *forwarded_for):
    return Senders().address_of(peer, forwarded_for)


@pytest.mark.parametrize(
    ("request_", "meant"),
    [
        (["127.0.0.1", "192.0.2.1, 198.51.100.7"], "198.51.100.7"),
        (["10.1.2.3", "192.0.2.1", " 198.51.100.7:4711"], "198.51.100.7"),
        (["::ffff:172.31.0.1", "::ffff:198.51.100.7"], "198.51.100.7"),
        (["fe80::1%eth0", "[2001:db8:0:1ff::9]:443"], "2001:db8:0:100::"),
        (["::1", "2001:DB8:0:101:1:2:3:4"], "2001:db8:0:100::"),
        (["172.32.0.1", "198.51.100.7"], "172.32.0.1"),
        (["::ffff:192.0.2.1", "198.51.100.7"], "192.0.2.1"),
        (["a00::1", "198.51.100.7"], "a00::"),
    ],
)
def test_only_a_private_peer_names_the_sender(request_, meant):
    assert sender(*request_) == sender(meant) is not None


def test_neighbours_are_apart_and_nonsense_escapes_no_limit():
    near = ("192.0.2.1", "::ffff:192.0.2.2", "::ffff:192.0.2.3", "2001:db8::", "2001:db8:0:100::")
    assert len(set(map(sender, near))) == len(near)
    nonsense = ("", "unknown", "1.2.3.4,", "\udcff", "\0", "[")
    assert {sender("127.0.0.1", each) for each in nonsense} == {bytes([127, 0, 0, 1])}
    assert sender(None) is not None


def test_a_private_peer_without_the_header_is_not_limited_and_warns_once(caplog):
    senders = Senders()
    assert {senders.address_of(each, ()) for each in ("127.0.0.1", "::1", "192.168.0.9")} == {None}
    assert caplog.records == []  # a trial on this machine
    for _ in range(100):
        senders.address_of("127.0.0.1", ())
    assert len(caplog.records) == 1


def test_hashes_differ_between_windows_and_between_servers():
    one, other = AddressCounts(), AddressCounts()
    names = [each.account("m", at, b"address", 9).name for each in (one, other) for at in (0, 1)]
    assert len(set(names)) == 4


def test_a_crowd_neither_fills_the_memory_nor_frees_a_heavy_sender(monkeypatch):
    monkeypatch.setattr(addresses, "MAX_ENTRIES", 100)
    counts = AddressCounts()
    counts.account("m", 0, b"heavy", 999).add(20)
    for number in range(5000):
        counts.tidy()
        assert counts.size <= 100
        counts.account("m", number % 2 * number, b"%d" % number, 999).add(1)
    assert counts.used("m", 0, b"heavy") == 20
