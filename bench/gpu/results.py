"""The tables of a run. They are on disk after every change, so a run cut short keeps them."""

import json
import shutil
import threading
from dataclasses import asdict
from pathlib import Path

from bench.report import Row, Table


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.tables: dict[str, Table] = {}
        self.problems: list[str] = []  # Whatever failed, or did not run, and why.
        self.has_failure = False  # Whether one of those is polc's.
        self._lock = threading.Lock()
        folder.mkdir(parents=True, exist_ok=True)

    def put(self, title: str, row: Row) -> None:
        """Adds the row, or adds its cells to the row that starts with the same cell."""
        key, value = next(iter(row.items()))
        with self._lock:
            rows = self.tables.setdefault(title, Table(title)).rows
            if same := [each for each in rows if each[key] == value]:
                same[0].update(row)
            else:
                rows.append(row)
            self._write()

    def add_problem(self, text: str, is_failure: bool) -> None:
        print(text, flush=True)
        with self._lock:
            self.problems.append(text)
            self.has_failure |= is_failure
            self._write()

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def archive(self) -> str:
        """Packs the reports, logs and schedules into one file beside the folder."""
        return shutil.make_archive(str(self.folder), "gztar", self.folder.parent, self.folder.name)

    def markdown(self) -> str:
        parts = [table.markdown() for table in self.tables.values()]
        if self.problems:
            parts += ["Problems\n", *(f"- {problem}" for problem in self.problems), ""]
        return "\n".join(parts)

    def _write(self) -> None:
        tables = [asdict(table) for table in self.tables.values()]
        everything = json.dumps({"tables": tables, "problems": self.problems}, indent=1)
        for name, text in (("report.md", self.markdown()), ("report.json", everything + "\n")):
            partial = self.folder / f".{name}"
            partial.write_text(text)
            partial.replace(self.folder / name)
