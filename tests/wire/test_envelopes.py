import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from hushtally.wire.envelopes import info_of, open_envelope, point_of, public_key_from, seal

KEY = ec.derive_private_key(12345, ec.SECP256R1())
INFO = info_of("shell", 7, 86400)


def test_an_envelope_opens_only_with_its_key_generation_and_window():
    envelope = seal(70_000, public_key_from(point_of(KEY.public_key())), INFO)
    assert INFO == b"hushtally relay 1\x00shell\x007\x0086400"
    assert (len(envelope), open_envelope(envelope, KEY, INFO)) == (85, 70_000)
    assert open_envelope(envelope, ec.derive_private_key(2, ec.SECP256R1()), INFO) is None
    for other in (info_of("os", 7, 86400), info_of("shell", 8, 86400), info_of("shell", 7, 0)):
        assert open_envelope(envelope, KEY, other) is None


def test_no_altered_copy_of_an_envelope_opens():
    envelope = seal(1, KEY.public_key(), INFO)
    respelt = [bytes([first]) + envelope[1:] for first in range(256) if first != 4]
    flipped = [envelope[:at] + bytes([envelope[at] ^ 1]) + envelope[at + 1 :] for at in range(85)]
    for copy in (*respelt, *flipped, envelope[:-1], envelope + b"\0", b""):
        assert open_envelope(copy, KEY, INFO) is None


@pytest.mark.parametrize("point", [b"", b"\x04" + bytes(64), b"\x02" + bytes(32)])
def test_a_public_key_is_an_uncompressed_point_on_the_curve(point):
    with pytest.raises(ValueError, match=r"point|key"):
        public_key_from(point)
