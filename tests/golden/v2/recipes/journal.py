"""A trimmed journal as plain SQL, a folder that is its copy, and its backup."""

import subprocess
from pathlib import Path

import actum
from failover.cluster import Postgres, postgres_folder
from golden.v2.recipes.steps import PAY, TOOLS, command, credential, describe, write_json
from recorder.recorders import Recorder


def dump(postgres, database):
    """The rows that name this machine get a neutral host and paths first."""
    host = "host.example.com:/var/lib/actum/log"
    postgres.ask(database, "UPDATE head SET leader = %s, backup = '/mnt/backup'", [host])
    postgres.ask(database, "UPDATE hosts SET host = %s", [host])
    options = ["--schema=actum_journal", "--column-inserts", "--no-owner", "--no-privileges"]
    line = [postgres_folder() / "pg_dump", *options, postgres.url(database)]
    lines = subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout.splitlines(True)
    # A line that starts with a backslash is a command of psql, and no SQL.
    return b"".join(it for it in lines if not it.startswith(b"\\"))


def record(recorder, tokens):
    admin = recorder.connect(token=tokens["admin"])
    admin.publish_policy("policy_1", TOOLS)
    budgets = [{"scope": PAY, "sum": "amount", "max": 100}]
    agent = admin.grant("user:a@example.com", "agent:a", PAY, grant_id="g", budgets=budgets)
    tokens["link"] = agent.token
    agent.act("pay", {"amount": 20}, action_id="trimmed")
    command("close-segment", "log")
    command("journal", "trim", "log", "backup")
    agent.finish(agent.act("pay", {"amount": 40}, action_id="kept"))
    admin.revoke(admin.grant("user:b@example.com", "agent:b", PAY).id)
    command("erase", "log", "--subject", "user:b@example.com")


def make():
    command("init", "log", "--origin", "example.com/journal", "--pseudonyms")
    tokens = {"admin": credential("add", "log", "--role", "admin")["token"]}
    with Postgres() as postgres:
        database = postgres.new_database()
        with Recorder(actum.Log.open("log", read_only=True)) as recorder:
            record(recorder.start("--journal", postgres.url(database)), tokens)
            recorder.stop()
        describe("log")
        Path("journal.sql").write_bytes(dump(postgres, database))
    write_json("tokens.json", tokens)
