import pytest

from hushtally.text.printable import printable, printable_line
from hushtally.text.render import table

HONEST = [
    "",
    "東京\u3000駅",
    "10\u00a0km",
    "1\u202f000",
    "می\u200cروم",
    "അവന്\u200d",
    "👩\u200d👩\u200d👧",
    "🏳\ufe0f\u200d🌈",
    "👩🏽\u200d💻",
    "❤\ufe0f",
    "1\ufe0f\u20e3",
    "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
    "葛\U000e0100城",
    "\U0001fae9",
]


@pytest.mark.parametrize("text", HONEST)
def test_spelling_is_shown_as_itself(text):
    assert printable(text) == text
    assert text in table(["value"], [[text]])


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\nb", r"a\nb"),
        ("\x1b[2J", r"\x1b[2J"),
        ("a\u202egpj.exe", r"a\u202egpj.exe"),
        ("a\u2066b", r"a\u2066b"),
        ("ba\u200bsh", r"ba\u200bsh"),
        ("ba\u200csh", r"ba\u200csh"),
        ("bash\ufe0f", r"bash\ufe0f"),
        ("bash\u3164", r"bash\u3164"),
        ("a\u2028b", r"a\u2028b"),
        ("a\U000e0067", r"a\U000e0067"),
        ("می\u200c", "می" r"\u200c"),
        ("👩\u200d", "👩" r"\u200d"),
        (" a b\u00a0", r"\x20a b\xa0"),
        ("\u3000 ", r"\u3000\x20"),
    ],
)
def test_what_can_deceive_is_spelled_out(text, shown):
    assert printable(text) == shown
    assert printable(shown) == shown


def test_a_message_keeps_its_indentation():
    assert printable_line("  line\x07") == r"  line\x07"
