"""A deployment with a folder of reports, for the tests of batch runs."""

import json
from pathlib import Path

from click.testing import CliRunner

from hushtally.base.times import compact_time
from hushtally.cli import main
from hushtally.ingest.report_files import write_batches
from hushtally.pipelines.batch import run
from hushtally.privacy.ledger import Ledger
from hushtally.queries.budget_status import budget_statuses
from hushtally.runners.arguments import split_arguments
from hushtally.runs.prepare import Request
from tests.support.deployment import answers, day, deploy, no_noise


class Site:
    def __init__(self, folder, days=0, **parts):
        """Each of the first `days` gets three reports."""
        self.folder, self.incoming = folder, folder / "incoming"
        self.incoming.mkdir(parents=True)
        self.config, self.config_path = deploy(folder, **parts), folder / "hushtally.toml"
        for number in range(days):
            self.deliver(f"{number}.pb", answers(day(number), 0, 1, 1))

    def deliver(self, name, *batches):
        write_batches(str(self.incoming / name), batches)

    def run(self, days, *flags, sampler=no_noise, **request):
        request = Request(**{"inputs": [str(self.incoming)], "until": day(days)} | request)
        return run(self.config, request, split_arguments(flags)[1], sampler)

    def command(self, name, *arguments):
        return CliRunner().invoke(main, [name, *map(str, (self.config_path, *arguments))])

    def spent(self):
        with Ledger(self.config) as ledger:
            return float(budget_statuses(ledger)[0].lifetime_spend)

    def output(self):
        return files_in(Path(self.config.output))

    def result(self, number):
        return json.loads(self.output()[f"crashed/{compact_time(day(number))}.json"])


def files_in(folder):
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }
