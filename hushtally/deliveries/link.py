"""The operator's requests to a relay. No message here holds the token."""

import re
import threading
import time
from concurrent.futures import Future
from http import HTTPStatus
from typing import TypeVar

import requests
from google.protobuf.message import DecodeError, Message

from hushtally.config.model import Relay
from hushtally.config.secrets import resolve_secret
from hushtally.errors import ConfigError, RelayError
from hushtally.text.printable import printable
from hushtally.wire.delivery_files import MAX_DELIVERY_BYTES, MAX_PAGE_BYTES
from hushtally.wire.relay_pb2 import Crowd, Delivery, Terms, TermsAnswer

_CONNECT_SECONDS, _ANSWER_SECONDS = 10, 120
_CHUNK_BYTES = 1 << 14
_QUOTED_CHARACTERS = 300
_HEADERS = {"Content-Type": "application/x-protobuf", "Accept-Encoding": "identity"}

Answer = TypeVar("Answer", bound=Message)


class RelayLink:
    """Each request raises RelayError if it fails."""

    def __init__(self, relay: Relay) -> None:
        self.relay, self._keys = relay, f"relays.{relay.name}"
        self._token = resolve_secret(f"{self._keys}.token", relay.token).strip()
        if not re.fullmatch(r"[!-~]+", self._token):
            raise ConfigError(
                f"{self._keys}.token: {relay.token} must hold the token alone, on one line"
            )

    def send(self, terms: Terms) -> TermsAnswer:
        answer = self._parsed(TermsAnswer, self._ask("PUT", "terms", terms, MAX_PAGE_BYTES))
        if answer.since <= 0:
            raise self._not_a_relay()
        return answer

    def delivery(self, crowd: Crowd) -> Delivery:
        return self._parsed(Delivery, self._ask("POST", "delivery", crowd, MAX_DELIVERY_BYTES))

    def page(self, crowd: Crowd, number: int) -> bytes:
        return self._ask("POST", f"delivery/{number}", crowd, MAX_PAGE_BYTES)

    def _ask(self, method: str, route: str, message: Message, limit: int) -> bytes:
        """In a thread, since a socket's timeout never stops an answer that trickles in."""
        answer = Future[bytes]()

        def ask() -> None:
            try:
                answer.set_result(self._exchange(method, route, message, limit))
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=ask, daemon=True).start()
        try:
            return answer.result(_ANSWER_SECONDS)
        except TimeoutError:
            raise self._error("sent its answer too slowly; try again later") from None

    def _exchange(self, method: str, route: str, message: Message, limit: int) -> bytes:
        url, body = f"{self.relay.url.rstrip('/')}/v1/{route}", bytearray()
        deadline = time.monotonic() + _ANSWER_SECONDS
        try:
            with requests.Session() as session:
                # Plain HTTP is for loopback, and a proxy would see the token.
                session.trust_env = url.startswith("https:")
                with session.request(
                    method,
                    url,
                    data=message.SerializeToString(),
                    headers=_HEADERS,
                    hooks={"response": self._check_head},
                    auth=self._authorized,  # as a plain header, ~/.netrc would replace it
                    timeout=(_CONNECT_SECONDS, _ANSWER_SECONDS),
                    allow_redirects=False,
                    stream=True,
                ) as answer:
                    for chunk in answer.iter_content(_CHUNK_BYTES):
                        body += chunk
                        if len(body) > limit or time.monotonic() > deadline:
                            raise self._error("sent an answer that is too long or too slow")
        except requests.RequestException as error:
            cause: BaseException = error
            while inner := cause.__cause__ or cause.__context__:
                cause = inner
            raise self._error(
                f"gave no whole answer ({self._quoted(str(cause))}); check {self._keys}.url, or "
                "try again later"
            ) from None
        if answer.status_code != HTTPStatus.OK:
            raise self._refusal(answer.status_code, body.decode(errors="replace"))
        return bytes(body)

    def _check_head(self, answer: requests.Response, **_: object) -> None:
        """`requests` would read a redirect's body, and unpack a compressed one, with no limit."""
        if HTTPStatus.MULTIPLE_CHOICES <= answer.status_code < HTTPStatus.BAD_REQUEST:
            answer.close()
            raise self._error(f"redirects, which is never followed; check {self._keys}.url")
        if answer.headers.get("Content-Encoding", "identity") != "identity":
            answer.close()
            raise self._error("sent a compressed answer, which was not asked for")

    def _authorized(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _parsed(self, kind: type[Answer], body: bytes) -> Answer:
        try:
            return kind.FromString(body)
        except DecodeError:
            raise self._not_a_relay() from None

    def _refusal(self, status: int, text: str) -> RelayError:
        if status == HTTPStatus.UNAUTHORIZED:
            return self._error(f"refuses the token in {self.relay.token}; check {self._keys}.token")
        if status == HTTPStatus.NOT_FOUND:
            return self._error(
                f"knows no such project; check {self._keys}.url, and ask whoever runs the relay "
                "whether it still lists the project"
            )
        return self._error(f"answered {status}: {self._quoted(text)}")

    def _not_a_relay(self) -> RelayError:
        return self._error(f"does not answer as a relay does; check {self._keys}.url")

    def _quoted(self, text: str) -> str:
        return printable(text.replace(self._token, "TOKEN").strip()[:_QUOTED_CHARACTERS])

    def _error(self, what: str) -> RelayError:
        return RelayError(f"relay {self.relay.name} at {self.relay.url} {what}")
