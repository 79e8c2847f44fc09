"""Queries on SQLite, and on a PostgreSQL server that these tests start."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import psycopg
import pytest

from conftest import skip_or_fail
from samples import BASE_ARGUMENTS, get_result_without_notes, save_csv, simulate_predictions

DATA = simulate_predictions().assign(id=range(600))
PASSWORD = "s3cr@t/w:rd"
SELECT_ALL = "SELECT y, p FROM scores"
QUERY_ARGUMENTS = ("--query", SELECT_ALL)


@pytest.fixture
def sqlite_url(cli):
    with closing(sqlite3.connect("my data.db")) as connection:
        DATA.to_sql("scores", connection, index=False)
    return "sqlite:///my data.db"


@pytest.fixture(scope="module")
def socket_directory():
    """Start a PostgreSQL server that listens only on a Unix socket, and yield its directory."""
    candidates = [shutil.which("pg_ctl"), *Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")]
    pg_ctl = next(filter(None, candidates), None) or skip_or_fail("PostgreSQL")
    bin_directory = Path(pg_ctl).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL does not run as root.
    with TemporaryDirectory() as directory:
        Path(directory).chmod(0o777)
        Path(directory, "password").write_text(PASSWORD)

        def run_tool(name, *arguments):
            command = [bin_directory / name, "-D", "data", *arguments]
            subprocess.run(command, cwd=directory, user=user, check=True, stdout=subprocess.DEVNULL)

        run_tool("initdb", "-U", "analyst", "--pwfile=password", "-A", "scram-sha-256", "--no-sync")
        run_tool("pg_ctl", "-o", f"-k {directory} -h ''", "-l", "log", "-w", "start")
        try:
            create_postgres_schema(directory)
            yield directory
        finally:
            run_tool("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    if request.param == "sqlite":
        return request.getfixturevalue("sqlite_url")
    return build_postgres_url(request.getfixturevalue("socket_directory"))


def create_postgres_schema(socket_directory):
    rows = [(bool(y), p, row_id) for y, p, row_id in DATA.itertuples(index=False)]
    with psycopg.connect(
        host=socket_directory, user="analyst", password=PASSWORD, dbname="postgres"
    ) as connection:
        connection.execute("CREATE TABLE scores (y bool, p numeric, id int)")
        connection.cursor().executemany("INSERT INTO scores VALUES (%s, %s, %s)", rows)
        connection.execute(
            "CREATE FUNCTION wipe() RETURNS int AS 'DELETE FROM scores; SELECT 1' LANGUAGE sql"
        )


def build_postgres_url(socket_directory, password=PASSWORD):
    credentials = f"analyst:{password}" if password else "analyst"
    return f"postgresql://{credentials}@/postgres?host={socket_directory}"


def compute_confusion_counts(cli, *arguments):
    return cli("analyse", *arguments, *BASE_ARGUMENTS, "--json").result["counts"]


def test_query_result_matches_csv(cli, database_url):
    expected = compute_confusion_counts(cli, save_csv(DATA))
    assert compute_confusion_counts(cli, database_url, *QUERY_ARGUMENTS) == expected

    query = "SELECT y, p, count(*) AS n FROM scores WHERE 'a:b' LIKE 'a%' GROUP BY y, p; -- into"
    assert compute_confusion_counts(cli, database_url, "--query", query, "--count", "n") == expected

    join = ("--outcomes", database_url, "--id", "id", "--query", "SELECT id, y FROM scores")
    assert compute_confusion_counts(cli, save_csv(DATA[["id", "p"]]), *join) == expected


def test_open_sqlite_file_by_path(cli, sqlite_url):
    assert cli("analyse", "my data.db", *BASE_ARGUMENTS).is_rejected_with("SQLite", "--query")

    actual = cli("analyse", "my data.db", *QUERY_ARGUMENTS, *BASE_ARGUMENTS, "--json")
    expected = cli("analyse", save_csv(DATA), *BASE_ARGUMENTS, "--json")
    assert get_result_without_notes(actual) == get_result_without_notes(expected)

    missing_file_run = cli("analyse", "sqlite:///typo.db", *QUERY_ARGUMENTS, *BASE_ARGUMENTS)
    assert missing_file_run.is_rejected_with("no database file")
    assert not Path("typo.db").exists()


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("DELETE FROM scores", "never writes"),
        ("SELECT 1; DROP TABLE scores", "never writes"),
        ("WITH gone AS (DELETE FROM scores RETURNING *) SELECT * FROM gone", "never writes"),
        ("SELECT y, p, wipe() FROM scores", "Cannot read"),
        ("SELECT y, p FROM nowhere", "nowhere"),
        ("SELECT y, p FROM scores WHERE p > 2", "no rows"),
        ("SELECT y, p, id AS p FROM scores", "2 columns named"),
    ],
)
def test_reject_invalid_query_without_modifying_database(cli, database_url, query, message):
    assert cli("analyse", database_url, "--query", query, *BASE_ARGUMENTS).is_rejected_with(message)
    assert sum(compute_confusion_counts(cli, database_url, *QUERY_ARGUMENTS).values()) == 600


@pytest.mark.parametrize("url_password", [PASSWORD, quote(PASSWORD, safe=""), ""])
def test_password_appears_in_no_output(cli, socket_directory, monkeypatch, url_password):
    monkeypatch.setenv("COSTCUT_DB_PASSWORD", "" if url_password else PASSWORD)
    url = build_postgres_url(socket_directory, url_password)
    wrong_password_url = build_postgres_url(socket_directory, "s3cr-wrong")
    wrong_scheme_url = url.replace("postgresql", "postgress")
    malformed_url = url.replace("://", ":/")
    report_arguments = ("--format", "html", "--no-r-check", "--out", "r")
    job = f'data = "{url}"\noutcome = "y"\nprob = "p"\ncost_ratio = 4\nformat = "html"\n'
    Path("jobs.toml").write_text(
        'out = "site"\nnotify = "cat > alerts.json"\n[defaults]\nno_r_check = true\n'
        f'[[report]]\nname = "good"\n{job}query = "{SELECT_ALL}"\n'
        f'[[report]]\nname = "bad"\n{job}query = "SELECT * FROM nowhere"\n'
    )
    runs = [
        cli("report", url, *QUERY_ARGUMENTS, *BASE_ARGUMENTS, *report_arguments),
        cli("apply", "r/result.json", url, *QUERY_ARGUMENTS, "--out", "list.csv"),
        cli("run", "jobs.toml"),
        cli("analyse", url, *BASE_ARGUMENTS),
        cli("analyse", wrong_password_url, *QUERY_ARGUMENTS, *BASE_ARGUMENTS),
        cli("analyse", wrong_scheme_url, *QUERY_ARGUMENTS, *BASE_ARGUMENTS),
        cli("analyse", url, build_postgres_url(socket_directory), *BASE_ARGUMENTS),
        cli("analyse", malformed_url, *QUERY_ARGUMENTS, *BASE_ARGUMENTS),
        cli("analyse", malformed_url, *BASE_ARGUMENTS),
    ]
    assert [run.code == 0 for run in runs] == [True, True] + [False] * 7
    assert "unchanged" in cli("run", "jobs.toml").out

    Path("jobs.toml").unlink()
    file_contents = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert len(file_contents) > 8
    assert not any(b"s3cr" in content for content in file_contents)
    assert [run for run in runs if "s3cr" in run.out + run.err] == []
