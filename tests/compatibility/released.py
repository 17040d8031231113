"""A working copy of what a release stored, for tests of today's code. pin_state.py made the originals.

All dates are in March 2026, and the image of a training run is `trainer:2026-03-DD`.

| Recipe | History |
|---|---|
| pretrain | Steady on days 1-6. Slower on day 7, which a rerun confirmed and a digest told. One trial. |
| finetune | The same, but day 7 was accepted. The run of day 8 is in flight: its workload has ended. |
| distill | Steady on days 1-6, and carried over an edit on day 6. Day 7 failed. Day 8's row is in `_unwritten`. |
| chat | A sweep of two points on days 1-5. |
"""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.compatibility.pin_state import DATASET_PLACEHOLDER, PROJECT, ROOT_PLACEHOLDER

RELEASES = {folder.name: folder for folder in sorted(Path(__file__).with_name("releases").glob("*/"))}


class Released:
    """Writes the project to `folder`: site.yaml, recipes/ and state/.

    The results are in SQLite, or in the emulator if `dataset` is a new `bigquery://project/dataset`.
    """

    def __init__(self, folder, dataset=None, release="090c79a"):
        self._pinned = RELEASES[release]
        self.folder, self.site_file, self._dataset = folder, folder / "site.yaml", dataset
        self.artifacts, self.results = folder / "state/artifacts", dataset or str(folder / "state/results.db")
        shutil.copytree(PROJECT, folder, dirs_exist_ok=True)
        for path, content in self.pinned("files").items():
            (file := folder / "state" / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(content)
        if dataset:
            self.site_file.write_text(self.site_file.read_text().replace("state/results.db", dataset))
            self._create_tables()
            self._send(self.pinned("bigquery")["history"])
        else:
            with closing(sqlite3.connect(self.results)) as database:
                database.executescript(self._text("results.sql"))

    def _text(self, name):
        text = (self._pinned / name).read_text().replace(f"{ROOT_PLACEHOLDER}/state/results.db", self.results)
        return text.replace(ROOT_PLACEHOLDER, str(self.folder)).replace(DATASET_PLACEHOLDER, self._dataset_id)

    def pinned(self, name):
        """Return a pinned JSON file, with this copy's paths. `results` is what `benchwatch results --json` printed."""
        return json.loads(self._text(f"{name}.json"))

    def old_worker(self, deed):
        """Send the very statements that a worker still on the release sent.

        The deed `night` stores distill's run of day 9 and its rerun, both slow, and judges them `regressed`.
        The deed `acceptance` accepts pretrain's image of day 7.
        """
        if self._dataset:
            self._send(self.pinned("bigquery")["worker"][deed])
            return
        with closing(sqlite3.connect(self.results, timeout=60, isolation_level=None)) as database:
            for statement in self.pinned("sqlite_worker")[deed]:
                if "rows" in statement:
                    database.executemany(statement["sql"], statement["rows"])
                else:
                    database.execute(statement["sql"])

    @property
    def _dataset_id(self):
        return (self._dataset or "").removeprefix("bigquery://").replace("/", ".")

    def _client(self):
        from google.auth.credentials import AnonymousCredentials
        from google.cloud import bigquery

        endpoint = {"api_endpoint": os.environ["BIGQUERY_EMULATOR_HOST"]}
        return bigquery.Client(self._dataset_id.partition(".")[0], AnonymousCredentials(), client_options=endpoint)

    def _create_tables(self):
        from google.cloud import bigquery

        client = self._client()
        client.create_dataset(self._dataset_id)
        for name, definition in sorted(self.pinned("bigquery")["tables"].items(), key=lambda each: "view" in each[1]):
            reference = bigquery.TableReference.from_string(f"{self._dataset_id}.{name}").to_api_repr()
            client.create_table(bigquery.Table.from_api_repr({**definition, "tableReference": reference}))

    def _send(self, statements):
        from google.cloud import bigquery

        client = self._client()
        for statement in statements:
            parameters = [bigquery.ScalarQueryParameter.from_api_repr(each) for each in statement["parameters"]]
            client.query(statement["sql"], bigquery.QueryJobConfig(query_parameters=parameters)).result()
