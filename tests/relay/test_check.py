"""The relay answers a check of a manifest from its terms, and logs nothing of it."""

import base64
import json
import logging

from hushtally.base.times import DAY
from hushtally.wire.envelopes import point_of
from hushtally.wire.relay_pb2 import EndedGeneration, Terms
from tests.relay.parties import OTHER_KEY, POINT, TINY, terms
from tests.support.deployment import START


def test_a_check_gives_each_verdict_in_silence(relay, caplog):
    def verdict(name="os", key=POINT, **changes):
        claim = {"fingerprint": 7, "start": START, "window": DAY, "cells": 3, "sigma": TINY}
        check = {"public_key": base64.b64encode(key).decode(), "metrics": {name: claim | changes}}
        answer = json.loads(relay.ask("POST", "v1/check", json.dumps(check))[1])
        assert (answer["server"], answer["time"]) == ("relay", START)
        return answer["metrics"][name]

    caplog.set_level(logging.INFO, "hushtally")
    assert verdict() == "no_terms"
    relay.send_terms(terms())
    assert verdict() == verdict(sigma=TINY / 2) == "accepted"
    assert verdict("shell") == "unknown_metric"
    assert verdict(fingerprint=8) == verdict(cells=4) == "other_fingerprint"
    assert verdict(key=point_of(OTHER_KEY.public_key())) == "other_key"
    assert verdict(window=60) == "other_windows"
    assert verdict(sigma=1) == "too_little_cover"
    assert verdict(segments=["1.4"]) == "unknown_segments"
    relay.send_terms(terms(start=START + DAY))
    assert verdict(start=START + DAY) == "not_started"
    relay.send_terms(Terms(ended=[EndedGeneration(metric="os", fingerprint=7)]))
    assert verdict() == "ended"
    assert relay.ask("POST", "v1/check", b"{")[0] == 400
    assert relay.ask("POST", "/nobody/v1/check", b"{}")[0] == 404
    assert relay.ask("OPTIONS", "v1/check", headers={"Origin": "https://app.example"})[0] == 204
    assert caplog.messages == []
