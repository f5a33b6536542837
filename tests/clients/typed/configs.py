"""The configurations from which modules are generated."""

import tomlkit

from hushtally.cli import starter

START = "2027-01-04T00:00:00Z"
PROSE = (
    "*/ /* \"\"\" ''' `` ${x} \\u000a \\N{x} \\ <b>&amp; {@link x} @deprecated @ts-ignore {{ x }} "
    "\n\n- a\r\n# b\u2028\u2029\x85\u202e\u2066\x00\x1b\x7f\ufeff 日本語 שלום 🙂 \U000e0041 \\"
)
ONE_LINE = PROSE.replace("\n", "").replace("\r", "")
VALUES = [
    *("zsh", "Zsh", "ZSH", "c++", "c", "c#", "1", "-1", "1.10", "11.0", "a_b", "a-b", "ab"),
    *("class", "text", "string", "日本語", "中文", "🙂", " ", "", '"', "\\", "\\u0022", ONE_LINE),
    *("w" * length for length in range(10, 70, 4)),
    "語" * 30_000,
]
NAMES = [
    *("class", "None", "import", "constructor", "int", "java", "string", "telemetry", "manifest"),
    *("metrics", "client", "new", "2fa", "n2fa", "a-b", "a_b", "a.b", "ab", "ab_value", "a__"),
    *("m" * 50, "m" * 100, "m" * 99 + "n"),
]
FIELDS = ["class", "__proto__", "f" * 50, "value"]
MANY = [f"v{each}" for each in range(5500)]  # one Java method can set up about 5,000


def write_direct(path):
    starter.write_starter(str(path), START)


def write_relayed(path):
    starter.write_relayed_starter(str(path), START, "https://relay.example/p/app")


def write_hostile(path):
    def choice(values, **more):
        return {"mechanism": "randomized_response", "values": values, "optional": True, **more}

    metrics = {name: choice(["x", "y"], description=f"{name} {PROSE}") for name in NAMES}
    metrics |= {
        "odd": choice(
            VALUES, description="語 " * 20_000, segments=[ONE_LINE, "x"], other_segment="x"
        ),
        "many": choice(MANY),
        "switch": choice(["ON", "Off"]),
        "open": {"mechanism": "local_hashing", "optional": True, "candidates": ["a", "b"]},
        "t" * 50: {
            "mechanism": "randomized_response",
            "fields": {
                **{name: ["x", "w" * 50] for name in FIELDS},
                ONE_LINE: ["no", "yes"],
            },
            "fixed": [],
            "optional": True,
        },
    }
    shared = {"start": START, "window": "7d", "local_epsilon": 2, "ledger": "l.db", "output": "o"}
    budgets = {"app": {"epsilon": 8, "delta": 1e-6, "per": "365d"}}
    path.write_text(tomlkit.dumps({**shared, "budgets": budgets, "metrics": metrics}), "utf-8")
