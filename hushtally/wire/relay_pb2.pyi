from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Post(_message.Message):
    __slots__ = ("public_key", "parts")
    PUBLIC_KEY_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    public_key: bytes
    parts: _containers.RepeatedCompositeFieldContainer[Part]
    def __init__(self, public_key: _Optional[bytes] = ..., parts: _Optional[_Iterable[_Union[Part, _Mapping]]] = ...) -> None: ...

class Part(_message.Message):
    __slots__ = ("metric", "fingerprint", "window", "cells", "sigma", "segment", "envelopes")
    METRIC_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    SIGMA_FIELD_NUMBER: _ClassVar[int]
    SEGMENT_FIELD_NUMBER: _ClassVar[int]
    ENVELOPES_FIELD_NUMBER: _ClassVar[int]
    metric: str
    fingerprint: int
    window: int
    cells: int
    sigma: float
    segment: str
    envelopes: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, metric: _Optional[str] = ..., fingerprint: _Optional[int] = ..., window: _Optional[int] = ..., cells: _Optional[int] = ..., sigma: _Optional[float] = ..., segment: _Optional[str] = ..., envelopes: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Terms(_message.Message):
    __slots__ = ("generations", "ended")
    GENERATIONS_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    generations: _containers.RepeatedCompositeFieldContainer[GenerationTerms]
    ended: _containers.RepeatedCompositeFieldContainer[EndedGeneration]
    def __init__(self, generations: _Optional[_Iterable[_Union[GenerationTerms, _Mapping]]] = ..., ended: _Optional[_Iterable[_Union[EndedGeneration, _Mapping]]] = ...) -> None: ...

class GenerationTerms(_message.Message):
    __slots__ = ("public_key", "metric", "fingerprint", "cells", "envelopes_per_device", "sigma", "start", "window", "lateness", "end", "segments", "other_segment", "devices_per_address")
    PUBLIC_KEY_FIELD_NUMBER: _ClassVar[int]
    METRIC_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    ENVELOPES_PER_DEVICE_FIELD_NUMBER: _ClassVar[int]
    SIGMA_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    LATENESS_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    SEGMENTS_FIELD_NUMBER: _ClassVar[int]
    OTHER_SEGMENT_FIELD_NUMBER: _ClassVar[int]
    DEVICES_PER_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    public_key: bytes
    metric: str
    fingerprint: int
    cells: int
    envelopes_per_device: int
    sigma: float
    start: int
    window: int
    lateness: int
    end: int
    segments: _containers.RepeatedScalarFieldContainer[str]
    other_segment: str
    devices_per_address: int
    def __init__(self, public_key: _Optional[bytes] = ..., metric: _Optional[str] = ..., fingerprint: _Optional[int] = ..., cells: _Optional[int] = ..., envelopes_per_device: _Optional[int] = ..., sigma: _Optional[float] = ..., start: _Optional[int] = ..., window: _Optional[int] = ..., lateness: _Optional[int] = ..., end: _Optional[int] = ..., segments: _Optional[_Iterable[str]] = ..., other_segment: _Optional[str] = ..., devices_per_address: _Optional[int] = ...) -> None: ...

class EndedGeneration(_message.Message):
    __slots__ = ("metric", "fingerprint")
    METRIC_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    metric: str
    fingerprint: int
    def __init__(self, metric: _Optional[str] = ..., fingerprint: _Optional[int] = ...) -> None: ...

class TermsAnswer(_message.Message):
    __slots__ = ("since",)
    SINCE_FIELD_NUMBER: _ClassVar[int]
    since: int
    def __init__(self, since: _Optional[int] = ...) -> None: ...

class Crowd(_message.Message):
    __slots__ = ("public_key", "metric", "fingerprint", "cells", "window")
    PUBLIC_KEY_FIELD_NUMBER: _ClassVar[int]
    METRIC_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    public_key: bytes
    metric: str
    fingerprint: int
    cells: int
    window: int
    def __init__(self, public_key: _Optional[bytes] = ..., metric: _Optional[str] = ..., fingerprint: _Optional[int] = ..., cells: _Optional[int] = ..., window: _Optional[int] = ...) -> None: ...

class Delivery(_message.Message):
    __slots__ = ("state", "crowd", "closed_through", "covers", "outage_seconds", "page_digests")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        WAITING: _ClassVar[Delivery.State]
        READY: _ClassVar[Delivery.State]
        NEVER_OPENED: _ClassVar[Delivery.State]
        DELETED: _ClassVar[Delivery.State]
    WAITING: Delivery.State
    READY: Delivery.State
    NEVER_OPENED: Delivery.State
    DELETED: Delivery.State
    STATE_FIELD_NUMBER: _ClassVar[int]
    CROWD_FIELD_NUMBER: _ClassVar[int]
    CLOSED_THROUGH_FIELD_NUMBER: _ClassVar[int]
    COVERS_FIELD_NUMBER: _ClassVar[int]
    OUTAGE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    PAGE_DIGESTS_FIELD_NUMBER: _ClassVar[int]
    state: Delivery.State
    crowd: Crowd
    closed_through: int
    covers: _containers.RepeatedCompositeFieldContainer[Cover]
    outage_seconds: int
    page_digests: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, state: _Optional[_Union[Delivery.State, str]] = ..., crowd: _Optional[_Union[Crowd, _Mapping]] = ..., closed_through: _Optional[int] = ..., covers: _Optional[_Iterable[_Union[Cover, _Mapping]]] = ..., outage_seconds: _Optional[int] = ..., page_digests: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Cover(_message.Message):
    __slots__ = ("segment", "mean", "variance")
    SEGMENT_FIELD_NUMBER: _ClassVar[int]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    VARIANCE_FIELD_NUMBER: _ClassVar[int]
    segment: str
    mean: int
    variance: float
    def __init__(self, segment: _Optional[str] = ..., mean: _Optional[int] = ..., variance: _Optional[float] = ...) -> None: ...

class Page(_message.Message):
    __slots__ = ("envelopes", "segments")
    ENVELOPES_FIELD_NUMBER: _ClassVar[int]
    SEGMENTS_FIELD_NUMBER: _ClassVar[int]
    envelopes: bytes
    segments: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, envelopes: _Optional[bytes] = ..., segments: _Optional[_Iterable[int]] = ...) -> None: ...
