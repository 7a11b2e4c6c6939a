import csv
import json
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pandas
import polars
import pyarrow.parquet
import pytest

import actum
from actum._base.places import Folder
from actum._core import retention as removal
from actum.archive import export, restore
from actum.export import _export, _task
from steady import files_in


def test_a_second_export_adds_files_and_changes_none(busy, agent, archive):
    before = files_in(archive)
    assert export(busy, archive).files == 0 and files_in(archive) == before
    agent.act("ledger.read")
    assert export(busy, archive).rows == 1
    del before[archive / "manifest.json"]
    assert before.items() < files_in(archive).items()
    report = actum.verify(archive)
    assert report.intact and report.records == busy.size


@pytest.mark.parametrize("landed", [False, True])
@pytest.mark.parametrize("fail_at", range(10))
def test_an_export_goes_on_after_any_failed_write(
    busy, agent, small_files, tmp_path, monkeypatch, fail_at, landed
):
    put, calls, out = Folder.put, [], tmp_path / "out"

    def failing(place, name, *rest):
        calls.append(name)
        if len(calls) <= fail_at or landed:
            put(place, name, *rest)
        if len(calls) > fail_at:
            raise OSError("no space left")

    monkeypatch.setattr(_export, "PROGRESS_SECONDS", 0)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="no space"):
        patch.setattr(Folder, "put", failing)
        export(busy, out, threads=1)
    agent.act("ledger.read")
    resumed = export(busy, out)
    report = actum.verify(out)
    assert report.intact and report.records == busy.size
    assert not (out / ".progress.json").exists()
    assert resumed.rows == 1 or fail_at < 9


def test_tasks_can_travel_and_run_twice(busy, small_files, tmp_path, monkeypatch):
    class Repeating(ThreadPoolExecutor):
        def submit(self, task):
            pickle.loads(pickle.dumps(task))()
            return super().submit(task)

    monkeypatch.setattr(_export, "workers", lambda *_: Repeating(1))
    export(busy, tmp_path / "out")
    assert actum.verify(tmp_path / "out").intact


def test_row_groups_and_files_are_bounded(log, agent, tmp_path, monkeypatch):
    log.append({"tool": "ledger.read", "args": n} for n in range(70_000))
    [file] = export(log, tmp_path / "one").manifest.files
    assert len(file.row_groups) == 3
    monkeypatch.setattr(_task, "FILE_BYTES_TARGET", 1000)
    assert export(log, tmp_path / "many").files == 3
    assert all(actum.verify(tmp_path / name).ok for name in ("one", "many"))


def test_each_file_gets_its_lock_date(busy, small_files, tmp_path, monkeypatch):
    put, dates = Folder.put, {}

    def noting(place, name, file, until):
        dates[name] = until and until.year - 2100
        put(place, name, file)

    monkeypatch.setattr(Folder, "put", noting)
    done = _export.export_locked(
        busy,
        tmp_path / "out",
        "parquet",
        {},
        scheduler=None,
        progress=None,
        retain_until=lambda _, __, end: datetime(2100 + end, 1, 1, tzinfo=UTC),
    )
    wanted = {file.name: file.end for file in done.manifest.files}
    assert dates == {**wanted, "manifest.json": busy.size, ".progress.json": None}


def test_a_damaged_log_is_not_exported(busy, cli, tmp_path):
    busy.close()
    [segment] = (busy.path / "segments").iterdir()
    segment.write_bytes(segment.read_bytes().replace(b"agent:clerk", b"agent:clark", 1))
    assert cli("export", busy.path, tmp_path / "out").exit_code == 1
    assert not list(tmp_path.glob("out/**/*.*"))


def test_what_is_not_its_own_is_refused_and_left_alone(busy, archive, tmp_path):
    before = files_in(archive)
    with actum.Log.create(tmp_path / "other", origin=busy.origin) as other:
        with pytest.raises(actum.InvalidInput, match="another log"):
            export(other, archive)
        with pytest.raises(actum.InvalidInput, match="another log"):
            restore(other, archive)
    for options in ({"format": "csv"}, {"tool": "old"}):
        with pytest.raises(actum.InvalidInput, match="holds a parquet export"):
            export(busy, archive, **options)
    assert files_in(archive) == before
    manifest = archive / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"sha256": "', '"sha256": "0'))
    with pytest.raises(actum.Damaged, match="not signed"):
        export(busy, archive)
    manifest.unlink()
    with pytest.raises(actum.InvalidInput, match="no part of this export"):
        export(busy, archive)
    assert len(files_in(archive)) == len(before) - 1


def test_a_log_without_its_key_exports_but_not_as_an_archive(golden_log, cli, tmp_path):
    assert "unsigned" in cli("export", golden_log, tmp_path / "out").output
    assert [it.code for it in actum.verify(tmp_path / "out").findings] == ["not_an_archive"]


def test_json_lines_are_those_that_show_prints(busy, cli, small_files, tmp_path):
    cli("export", busy.path, tmp_path / "out", "--format", "jsonl")
    text = "".join(path.read_text() for path in sorted(tmp_path.glob("out/**/*.jsonl")))
    shown = [cli("show", busy.path, "--json", *kind).output for kind in ([], ["--kind", "root"])]
    lines = "".join(shown).splitlines()
    assert text.splitlines() == sorted(lines, key=lambda line: json.loads(line)["index"])


def test_csv_keeps_text_as_text(log, tmp_path):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\uff1d1"]
    plain = ['a,"b"', "é=1"]
    log.append([{"tool": tool, "args": {}} for tool in formulas + plain])
    log.append([{"tool": "long", "args": {}, "attributes": {"a": "=" * 16_100}}])
    export(log, tmp_path / "out", "csv", kind="action")
    [path] = tmp_path.glob("out/**/*.csv")
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    *rows, long = csv.DictReader(path.read_text("utf-8-sig").splitlines())
    assert [row["tool"] for row in rows] == [f"'{it}" for it in formulas] + plain
    assert (rows[0]["index"], rows[0]["verdict"]) == ("2", "unattributed")
    assert datetime.fromisoformat(rows[0]["timestamp"]) == next(log.actions()).timestamp
    assert long["attributes"].endswith("= [cut]")


def test_duckdb_polars_and_pandas_read_an_archive_as_it_is(busy, archive):
    wanted = [(it.index, it.action_id, it.args_hash, it.verdict) for it in busy.actions()]
    columns = ["index", "action_id", "args_hash", "verdict"]
    query = f"select {', '.join(columns)} from '{archive}/**/*.parquet' where kind = 'action'"
    assert duckdb.sql(f"{query} order by index").fetchall() == wanted
    assert polars.read_parquet(archive / "records").filter(kind="action")[columns].rows() == wanted
    frame = pandas.read_parquet(archive / "records").query("kind == 'action'")
    assert list(frame[columns].itertuples(index=False, name=None)) == wanted


def test_the_auditors_queries_in_the_manual_give_the_right_answers(busy, archive, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/reference/archive.md").read_text()
    [script] = re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
    monkeypatch.chdir(archive.parent)
    database = duckdb.connect()
    answers = [database.execute(query).fetchall() for query in script.split(";\n") if query.strip()]
    _, verdicts, refunds, violations, principals, ends, grants, revoked = answers
    assert [row[1:] for row in ends] == [("ledger.read", "ok")]
    assert refunds == []
    counts = {"authorized": 10, "denied": 1, "unattributed": 1, "unauthorized": 1}
    assert {verdict: count for _, verdict, count in verdicts} == counts
    assert [(row[0], row[-1]) for row in violations] == [(busy.size - 1, "revoked")]
    assert principals == [("agent:planner", "ledger.read", 9), ("agent:clerk", "web.search", 1)]
    assert [row[1:] for row in grants] == [
        ("user:a@example.com", "agent:planner", "payments:read,search:*")
    ]
    assert [row[-1] for row in revoked] == ["denied", "unauthorized"]


@contextmanager
def evicted(log, archive):
    [(start, end)] = removal.closed_segments(log._handle, roll=True)
    digest = export(log, archive).manifest_hash
    yield json.loads(removal.evict(log._handle, start, end, str(archive), digest))["dropped"]


def test_an_archive_brings_evicted_bodies_back(busy, archive, tmp_path):
    before = list(busy.actions())
    with evicted(busy, archive) as dropped:
        assert dropped == len(before) + 1
        with pytest.raises(actum.InvalidInput, match="evicted"):
            export(busy, tmp_path / "second")
        export(busy, tmp_path / "lines", "jsonl")
        [action, *_] = (
            row
            for path in sorted(tmp_path.glob("lines/**/*.jsonl"))
            for row in map(json.loads, path.read_text().splitlines())
            if "body_hash" in row
        )
        assert action["body_hash"] == busy.prove(action["index"]).envelope[20:].hex()
        export(busy, archive)
    assert restore(busy, archive).restored == dropped
    assert list(busy.actions()) == before
    for out in (archive, tmp_path / "second"):
        export(busy, out)
        assert actum.verify(out).actions == actum.verify(busy.path).actions


@pytest.mark.parametrize("harm", ["lost", "junk", "edited"])
def test_one_bad_file_does_not_keep_the_others_from_being_restored(busy, archive, harm):
    before = list(busy.actions())
    with evicted(busy, archive):
        path = sorted(archive.rglob("*.parquet"))[1]
        table = pyarrow.parquet.ParquetFile(path).read()
        path.write_bytes(b"not Parquet")
    if harm == "lost":
        path.unlink()
    if harm == "edited":
        rows = [row | {"tool": row["tool"] and "other"} for row in table.to_pylist()]
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, table.schema), path)
    with pytest.raises(actum.Damaged, match=path.name):
        restore(busy, archive)
    assert list(busy.actions()) == [it for it in before if not 5 <= it.index < 10]
