"""An app in each language that makes calls on the generated modules, and prints what it recorded.

Each function lints the modules, runs the app, and compiles a file of mistakes. It returns the app's
lines of JSON, and the compiler's output for the mistakes.
"""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass

from hushtally.manifest.names import Name
from tests.clients.languages import built_driver
from tests.support.example_apps import CLIENTS

# In each list the first line is right, and every other must fail by itself.
MISTAKES = {
    "python": [
        'm.shell.set("zsh"); m.startup_ms.count(); m.crashed.segment("any")',
        'm.shel.set("zsh")',
        'm.shell.set("zhs")',
        'm.shell.set("lint")',
        'm.shell.add("zsh")',
        'm.shell.segment("1.5")',
        'm.crashed.set("yes")',
        'm.features.set("lint", "lnit")',
        'm.startup_ms.sample("412")',
    ],
    "typescript": [
        'm.shell.set("zsh"); m.startupMs.count(); m.crashed.segment("any");',
        'm.shel.set("zsh");',
        'm.shell.set("zhs");',
        'm.shell.set("lint");',
        'm.shell.add("zsh");',
        'm.shell.segment("1.5");',
        'm.crashed.set("yes");',
        'm.features.set("lint", "lnit");',
        'm.startupMs.sample("412");',
    ],
    "go": [
        'm.Shell.Set(metrics.Shell_Zsh); m.StartupMs.Count(1); m.Crashed.Segment("any")',
        "m.Shel.Set(metrics.Shell_Zsh)",
        'm.Shell.Set("zhs")',
        "m.Shell.Set(metrics.Features_Lint)",
        "m.Shell.Add(metrics.Shell_Zsh)",
        'm.Shell.Segment("1.5")',
        'm.Crashed.Set("yes")',
        "m.Features.Set(metrics.Features_Lint, metrics.Features_Lnit)",
        'm.StartupMs.Sample("412")',
    ],
    "java": [
        'm.shell.set(Metrics.ShellValue.ZSH); m.startupMs.count(); m.crashed.segment("any");',
        "m.shel.set(Metrics.ShellValue.ZSH);",
        'm.shell.set("zhs");',
        "m.shell.set(Metrics.FeaturesValue.LINT);",
        "m.shell.add(Metrics.ShellValue.ZSH);",
        'm.shell.segment("1.5");',
        'm.crashed.set("yes");',
        "m.features.set(Metrics.FeaturesValue.LINT, Metrics.FeaturesValue.LNIT);",
        'm.startupMs.sample("412");',
    ],
}
_TOOLS = CLIENTS / "typescript/node_modules/.bin"


@dataclass
class Step:
    metric: Name
    verb: str
    arguments: list  # a listed value is a Name
    expected: object
    field: Name | None = None

    def written(self, listed, plain=json.dumps):
        return ", ".join(listed(x) if isinstance(x, Name) else plain(x) for x in self.arguments)


def python(folder, modules, steps):
    lines = ["import json", "from hushtally_client import Telemetry"]
    for name, source in modules.items():
        write(folder / f"{name}.py", source)
        lines += [f"import {name}", f"t = Telemetry.for_tests({name}.MANIFEST)"]
        lines += [f"print(json.dumps(json.loads({name}.MANIFEST)))"]
        lines += [f"m_{name} = {name}.Metrics(t)"]
        for step in steps[name]:
            member = step.metric.snake + "_" * (step.metric.text in ("class", "import"))
            method = step.verb + (f"_{step.field.snake}" if step.field else "")
            given, metric = step.written(lambda x: ascii(x.text), ascii), ascii(step.metric.text)
            read = f"pending()[{metric}]['segment']" if step.verb == "segment" else None
            lines += [f"m_{name}.{member}.{method}({given})"]
            lines += [f"print(json.dumps(t.{read or f'recorded({metric})'}))"]
    write(folder / "app.py", *lines)
    start = "import direct\ndef wrong(m: direct.Metrics) -> None:"
    write(folder / "wrong.py", start, *(f"    {each}" for each in MISTAKES["python"]))
    library, files = CLIENTS / "python", [f"{name}.py" for name in modules]
    for tool in (["check"], ["format", "--check"]):
        ruff = [sys.executable, "-m", "ruff", *tool, "--config", library / "pyproject.toml"]
        run(folder, *ruff, *files)
    mypy = [sys.executable, "-m", "mypy", "--strict", "app.py", "wrong.py"]
    errors = run(folder, *mypy, fails=True, MYPYPATH=library)
    return run(folder, sys.executable, "app.py", PYTHONPATH=library), errors


def typescript(folder, modules, steps):
    built_driver("typescript")
    library = CLIENTS / "typescript"
    lines = ['import { Telemetry } from "hushtally-client";']
    lines += ['import * as browser from "hushtally-client/browser";']
    lines += ["const show = (value: unknown) => console.log(JSON.stringify(value));"]
    for name, source in modules.items():
        write(folder / f"{name}.ts", source)
        lines += [f'import * as {name} from "./{name}.js";', "{"]
        lines += [f"const t = Telemetry.forTests({name}.MANIFEST), m = new {name}.Metrics(t);"]
        lines += [f"show(JSON.parse({name}.MANIFEST));"]
        for step in steps[name]:
            member = step.metric.camel + "_" * (step.metric.text == "constructor")
            method = step.verb + (step.field.pascal if step.field else "")
            given, metric = step.written(lambda x: json.dumps(x.text)), json.dumps(step.metric.text)
            read = f"(await t.pending())[{metric}]?.segment" if step.verb == "segment" else None
            lines += [f"m.{member}.{method}({given});"]
            lines += [f"show({read or f'await t.recorded({metric})'});"]
        lines += ["}"]
    lines += ["new direct.Metrics(browser.Telemetry.forTests(direct.MANIFEST)).crashed.set(true);"]
    write(folder / "app.ts", *lines)
    start = 'import type { Metrics } from "./direct.js";\ndeclare const m: Metrics;'
    write(folder / "wrong.ts", start, *MISTAKES["typescript"])
    (folder / "node_modules").mkdir()
    (folder / "node_modules/hushtally-client").symlink_to(library)
    write(folder / "package.json", '{"type": "module"}')
    options = {"types": [], "noEmit": False, "outDir": "out", "erasableSyntaxOnly": True}
    settings = {"extends": str(library / "tsconfig.json"), "include": ["*.ts"]}
    write(folder / "tsconfig.json", json.dumps({**settings, "compilerOptions": options}))
    files = [f"{name}.ts" for name in modules]
    run(folder, _TOOLS / "prettier", "--config", library / "package.json", "--check", *files)
    run(folder, _TOOLS / "eslint", "--config", library / "eslint.config.js", *files)
    errors = run(folder, _TOOLS / "tsc", fails=True)
    return run(folder, "node", "out/app.js"), errors


def go(folder, modules, steps):
    library = CLIENTS / "go"
    lines = ["package main", 'import ("encoding/json"; "os"; "hushtally.example/hushtally")']
    lines += [f'import {name} "example.org/app/{name}"' for name in modules]
    lines += ["func main() {", "show := json.NewEncoder(os.Stdout).Encode"]
    for name, source in modules.items():
        write(folder / name / "metrics.go", source)
        lines += ["{", f"t := hushtally.ForTests({name}.Manifest); m := {name}.New(t)"]
        lines += [f"show(json.RawMessage({name}.Manifest))"]
        for step in steps[name]:
            field = step.field.pascal if step.field else ""
            prefix = f"{name}.{step.metric.pascal}_{field and f'{field}_'}"
            given = step.written(lambda x, prefix=prefix: prefix + x.pascal)
            metric = json.dumps(step.metric.text)
            read = f"Pending()[{metric}].Segment" if step.verb == "segment" else None
            given = given or ("1" if step.verb == "count" else "")
            lines += [f"m.{step.metric.pascal}.{step.verb.title()}{field}({given})"]
            lines += [f"show(t.{read or f'Recorded({metric})'})"]
        lines += ["}"]
    write(folder / "main.go", *lines, "}")
    start = 'package wrong; import metrics "example.org/app/direct"\nfunc F(m *metrics.Metrics) {'
    write(folder / "wrong/wrong.go", start, *MISTAKES["go"], "}")
    own = "hushtally.example/hushtally"
    needs = (library / "go.mod").read_text().replace(own, "example.org/app")
    write(folder / "go.mod", needs, f"require {own} v0.0.0", f"replace {own} => {library}")
    shutil.copy(library / "go.sum", folder)
    packages = [f"./{name}" for name in modules]
    assert run(folder, "gofmt", "-l", *modules) == ""
    run(folder, "go", "vet", *packages)
    run(library, "make", "staticcheck")
    run(folder, *library.glob("bin/*/staticcheck"), "-checks", "all", *packages)
    return run(folder, "go", "run", "."), run(folder, "go", "build", "./wrong", fails=True)


_JAVA_START = """\
import com.eclipsesource.json.*;
import hushtally.client.Telemetry;
import java.util.*;
class App {
  static JsonValue json(Object value) {
    if (value instanceof Map) {
      JsonObject fields = Json.object();
      ((Map<?, ?>) value).forEach((name, each) -> fields.add((String) name, json(each)));
      return fields;
    }
    if (value instanceof List) return Json.array(((List<?>) value).toArray(new String[0]));
    return value instanceof Double ? Json.value((Double) value) : Json.value((String) value);
  }
  public static void main(String[] arguments) {"""


def java(folder, modules, steps):
    built_driver("java")
    library, lines = CLIENTS / "java", [_JAVA_START]
    for name, source in modules.items():
        renamed = source.replace("\npackage metrics;", f"\npackage {name};")
        write(folder / "src" / name / "Metrics.java", renamed)
        lines += ["{", f"Telemetry t = Telemetry.forTests({name}.Metrics.MANIFEST);"]
        lines += [f"var m = new {name}.Metrics(t);"]
        lines += [f"System.out.println({name}.Metrics.MANIFEST);"]
        for step in steps[name]:
            member = step.metric.camel + "_" * (
                step.metric.text in ("class", "import", "int", "new", "switch")
            )
            field = step.field.pascal if step.field else ""
            kind = f"{name}.Metrics.{step.metric.pascal}{f'_{field}' if field else 'Value'}."
            given = step.written(
                lambda x, kind=kind: kind + "_" * x.snake[0].isdigit() + x.snake.upper()
            )
            metric = json.dumps(step.metric.text)
            read = f"pending().get({metric}).segment().get()" if step.verb == "segment" else None
            lines += [f"m.{member}.{step.verb}{field}({given});"]
            lines += [f"System.out.println(json(t.{read or f'recorded({metric})'}));"]
        lines += ["}"]
    write(folder / "App.java", *lines, "}}")
    start = "import direct.Metrics;\nclass wrong { void f(Metrics m) {"
    write(folder / "wrong.java", start, *MISTAKES["java"], "}}")
    for each in ("pom.xml", "Makefile"):
        shutil.copy(library / each, folder)
    for each in ("src/main", "driver", "example", "target", "out"):
        (folder / each).mkdir()
    run(folder, "make", "lint")
    jars = (library / "target" / each for each in ("hushtally-client.jar", "minimal-json.jar"))
    path = ["-cp", os.pathsep.join(["out", *map(str, jars)])]
    javac = ["javac", "-J-XX:TieredStopAtLevel=1", "--release", "11", "-d", "out", *path]
    checks = ["-encoding", "ascii", "-Xlint:all", "-Xdoclint:all,-missing", "-Werror"]
    run(folder, *javac, *checks, "App.java", *folder.glob("src/*/Metrics.java"))
    printed = run(folder, "java", "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8", *path, "App")
    return printed, run(folder, *javac, "wrong.java", fails=True)


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines), "utf-8")


def run(folder, *command, fails=False, **variables):
    environment = {**os.environ, "GOTOOLCHAIN": "local", **variables}
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, encoding="utf-8", check=False
    )
    assert bool(done.returncode) == fails, (done.stdout + done.stderr)[:4000]
    return done.stdout + done.stderr * fails
