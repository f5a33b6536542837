"""What the suite gives to `randomize`, and what each value must count as.

A case is a name, the value that an app gives, and the texts that the server's mechanism may be
given for it, each as likely as the others.
"""

import hashlib
import math

SECRETS = [bytes(range(32)), bytes(32), *(hashlib.sha256(bytes([n])).digest() for n in range(22))]
CAFE, CAFE_APART = "caf\u00e9", "cafe\u0301"
CREME, CREME_APART = "cr\u00e8me", "cre\u0300me"
SMILE = "\U0001f600"


def plain(*values):
    """Cases whose values count as themselves."""
    return [(ascii(value), value, str(value)) for value in values]


def below(edge):
    return math.nextafter(edge, -math.inf)


WITH_NEW_SECRETS = {
    "shell": [
        *plain("bash", "fish"),
        ("not listed", "ksh", "unknown"),
        ("another letter case", "ZSH", "unknown"),
        ("a space after it", "zsh ", "unknown"),
        ("null", None, "unknown"),
        ("an array", ["zsh"], "unknown"),
        ("an object", {"shell": "zsh"}, "unknown"),
        ("a name that every JavaScript object has", "constructor", "unknown"),
    ],
    "dessert": [
        ("given decomposed and listed composed", CAFE_APART, CAFE),
        ("given composed and listed decomposed", CREME, CREME_APART),
        ("given and listed decomposed", CREME_APART, CREME_APART),
        ("NFC keeps a ligature", "\ufb01n", "none"),
        ("a whole number is its digits", 5, "5"),
        ("a fraction is not turned into text", 5.5, "none"),
        ("a boolean needs both no and yes", True, "none"),
    ],
    "crashed": [("true", True, "yes"), ("false", False, "no"), ("1 is no boolean", 1, "no")],
    "switch": [("true", True, "On"), ("false, in any letter case and order", False, "OFF")],
    "bit": [("true", True, "1"), ("false", False, "0"), ("zero", 0, "0")],
    "in_ci": [("true among three", True, "true"), ("false among three", False, "false")],
    "cores": [("true is no count", True, "many"), ("1", 1, "1"), ("below zero", -2, "-2")],
    "startup--none": [
        *plain(0, 999, 1000, 1e300, "none"),
        ("null", None, "none"),
        ("other text", "500", "none"),
    ],
    "rating": [*plain("2"), ("a bad value without a default", 3, "1", "2", "true", "null")],
    "subset": [*plain("unknown", "zsh"), ("not listed", "ksh", "fish")],
    "unary": plain("a", "h", "j"),
    "table": [
        ("first", {"version": "1.4", "crashed": "no", "city": "Bern"}, "1.4|no|Bern"),
        ("keys in any order", {"city": "Bern", "crashed": "yes", "version": "1.5"}, "1.5|yes|Bern"),
        ("a field in NFC", {"version": "1.4", "city": "Zu\u0308rich"}, "1.4|no|Z\u00fcrich"),
        ("a missing field", {"crashed": "yes"}, "other|yes|Bern"),
        ("a boolean field", {"crashed": True, "city": True}, "other|yes|Bern"),
        ("a bad field", {"version": 1.5, "crashed": "yes", "city": "Rome"}, "other|yes|Bern"),
        ("an unknown field", {"version": "1.5", "colour": "red"}, "1.5|no|Bern"),
        ("text", "1.5|yes|Bern", "other|no|Bern"),
    ],
    "optional_table": [
        ("a missing field", {"crashed": "yes"}, "1.4|yes", "1.5|yes", "other|yes"),
    ],
    "startup": [
        *plain(-1e300, -10, below(0.1), 0.1, 19.999, 20, below(50), 50, 499, 500, 1000, 1e300),
        ("text is not turned into a number", "500", "75"),
        ("a boolean is not turned into a number", True, "75"),
        ("none needs its bucket", "none", "75"),
        ("null", None, "75"),
    ],
    "optional_number": [("a bad value without a default", "x", "0", "1", "2", "3")],
    "features": [
        ("two items", ["sync", "lint"], "lint|sync"),
        ("empty", [], ""),
        ("an item in NFC", ["re\u0301sume\u0301"], "r\u00e9sum\u00e9"),
        ("repeated and bad items", ["sync", "sync", "", "lint|sync", "fly", 1, None], "sync"),
        ("text in place of an array", "lint", ""),
    ],
    "features--default": [("null", None, "unknown"), ("empty", [], "")],
    "plugins": [
        ("as many as max_items", ["git", "vim"], "git|vim"),
        ("more than max_items", ["git", "vim", SMILE], f"git|vim|{SMILE}"),
        ("repeated and bad items", ["git", CAFE, CAFE_APART, "", "a|b", 7, "git"], f"{CAFE}|git"),
    ],
    "home": [
        *plain("example.com", "", SMILE, "a\0b"),
        ("NFC", CAFE_APART, CAFE),
        ("NFC of Hangul and of a singleton", "\u1112\u1161\u11ab\u212b", "\ud55c\u00c5"),
        ("cut to 2,048 code points", SMILE + "a" * 2048, SMILE + "a" * 2047),
        ("a number is not turned into text", 5, "unknown"),
    ],
    "sketch": [*plain("example.com"), ("NFC", CAFE_APART, CAFE)],
    "hadamard": plain("example.com"),
    "word": [
        *plain("", "the", "then", "there", "ab\u00e9", "abc\u00e9", SMILE, f"a{SMILE}"),
        ("NFC comes before the cut", "abe\u0301", "ab\u00e9"),
    ],
    "minutes": [*plain(-5, 0, 360, 1e9), ("half", 180, "0", "360")],
    # 1 / 49 * 49 is below 1, so the order of the operations matters.
    "counter": [*plain(-1, below(1), 1, 2, 47.5, 48, 49, 1e18), ("text", "7", "5")],
    "scaled_counter": plain(0.24, 0.25, 0.75, 2.25, 2.5),
    "shell--relayed": [*plain("fish"), ("not listed", "ksh", "unknown")],
    "table--relayed": [("a missing field", {"crashed": True}, "other|yes")],
    "startup--relayed": [*plain(-1, below(20), 20, 1e300, "none"), ("null", None, "none")],
    "startup--relayed_default": [*plain(1000), ("none needs its cell", "none", "75")],
    "features--relayed": [
        ("empty", [], ""),
        ("one item, in NFC", ["re\u0301sume\u0301"], "r\u00e9sum\u00e9"),
        ("as many as max_items", ["build", "lint"], "build|lint"),
        ("more than max_items", ["sync", "build", "lint"], "build|lint|sync"),
        ("repeated and bad items", ["sync", "sync", "", "lint|sync", "fly", 1, None], "sync"),
        ("text in place of an array", "lint", ""),
    ],
    "noisy_features--relayed": [("pads replace repeats", ["lint"], "lint")],
}

_PAGES = [*plain("example.com", SMILE), ("NFC", CAFE_APART, CAFE), ("null", None, "unknown")]
# Each metric's cases, and how many of the secrets to use. One bit says little, so it takes more.
WITH_GIVEN_SECRETS = {
    "page": (_PAGES, 2),
    "page_cpp": (_PAGES, 1),
    "page_cpp_wide": (_PAGES, 2),
    "page_java": (_PAGES, 2),
    "page_inverted": (_PAGES, 1),
    "basic": ([*plain("a", "i"), ("remembered by the listed text", CREME, CREME_APART)], 2),
    "basic_table": ([("1.5 and zsh", {"shell": "zsh", "version": "1.5"}, "1.5|zsh")], 3),
    "noisy_minutes": (plain(100, 351.5), 24),
    "noisy_counter": (plain(0, 24.9, 25, 612, 1000), 3),
    "page--lasting": (_PAGES, 1),
    "noisy_minutes--lasting": (plain(100), 12),
    "noisy_counter--lasting": (plain(0, 24.9, 612), 1),
}

# For each lasting metric, groups of values that count as one, and so must give the same report.
_WIDE = "\uff21"  # before SMILE by code point, and after it in UTF-16
_MANY = [f"item {each}" for each in range(300)]
LASTING = {
    "kept_response": {"a": ["a", None], "n": ["n"]},
    "kept_subset": {"a": ["a", None, "z", 7.5], "b": ["b"], "in NFC": [CREME, CREME_APART]},
    "kept_unary": {"b": ["b"], "a stand-in": [None, "z"]},
    "kept_table": {
        "whole": [{"os": "mac", "shell": "zsh"}, {"shell": "zsh", "os": "mac"}],
        "a stand-in for the second field": [{"os": "mac"}, {"os": "mac", "shell": "ksh"}],
    },
    "kept_number": {"one bucket": [20, 49.9], "the last": [500, 1e9], "none": [None, "none"]},
    "kept_number--optional": {"a stand-in": ["x"]},
    "kept_flags": {
        "in NFC": [["d", CREME, "a"], ["a", "a", CREME_APART, "z", "d"]],
        "empty": [[], None],
    },
    "kept_set": {
        "cut": [[SMILE, _WIDE, CAFE, "b"], [CAFE_APART, "b", _WIDE, SMILE, CAFE, ""]],
        "one": [["git"]],
        "empty": [[]],
    },
    "kept_text": {"in NFC": [CAFE, CAFE_APART], "a stand-in": [None, 5]},
    "kept_sketch": {"the default": ["unknown", None]},
    "kept_hadamard": {"text": ["example.com"]},
    "kept_word": {"short": ["the"], "long": ["there"]},
    "kept_response--relayed": {"a": ["a", None]},
    "kept_number--relayed": {"one bucket": [20, 49.9], "none": [None, "none"]},
    "kept_items--relayed": {
        "cut": [["a", "b", CREME, "d", "e"], ["e", "d", CREME_APART, "z", "b", "a", "a"]],
        "full": [["a", "d", "b"]],
        "one": [["b"]],
        "empty": [[], None],
    },
}
LASTING_ONCE = {"kept_set": {"over 256 items": [_MANY, _MANY[::-1]]}}
