"""The identifiers of a typed module."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushtally.manifest.names import names_of

TEXTS = st.lists(st.text("aAbnN12_-. +語", max_size=4), unique=True, max_size=30)


def test_ordinary_texts_get_ordinary_names():
    names = names_of(["startup_ms", "startupTime", "http.errors", "2fa"])
    assert [(each.snake, each.camel, each.pascal) for each in names] == [
        ("startup_ms", "startupMs", "StartupMs"),
        ("startup_time", "startupTime", "StartupTime"),
        ("http_errors", "httpErrors", "HttpErrors"),
        ("n2fa", "n2fa", "N2fa"),
    ]
    values = names_of(["1.10", "11.0", "en-US", "Linux"], are_values=True)
    assert [each.pascal for each in values] == ["1_10", "11_0", "EnUs", "Linux"]


@pytest.mark.parametrize("are_values", [False, True])
@settings(derandomize=True, deadline=None)
@given(TEXTS)
def test_names_are_distinct_in_every_style(are_values, texts):
    names = names_of(texts, are_values=are_values)
    assert len({each.snake for each in names}) == len(texts)
    assert len({each.pascal.lower() for each in names}) == len(texts)
    assert all(re.fullmatch(r"\w+" if are_values else "[A-Z][^_]*", each.pascal) for each in names)


@pytest.mark.parametrize(
    ("kept", "added"),
    [("c++", "c"), ("c", "c++"), ("-1", "1"), ("日本", "中国"), ("zsh", "Zsh"), ("a_b", "a-b")],
)
def test_an_addition_at_either_end_renames_nothing(kept, added):
    [alone] = names_of([kept], are_values=True)
    assert names_of([kept, added], are_values=True)[0] == alone
    assert names_of([added, kept], are_values=True)[1] == alone
