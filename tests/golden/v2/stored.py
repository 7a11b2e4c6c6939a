"""How the tests get at these files. They work on copies, so that none is ever changed."""

import json
import shutil
from pathlib import Path

import actum

HERE = Path(__file__).parent


def lay_out(name, folder, home):
    """Copies a recipe's files, and the home. Git keeps no modes, so they are made private again."""
    shutil.copytree(HERE / "home", home, dirs_exist_ok=True)
    for path in home.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    return shutil.copytree(HERE / name, folder / name)


def key_of(log):
    return (HERE / f"{log}.vkey").read_text().strip()


def tokens_of(name):
    return json.loads((HERE / name / "tokens.json").read_text())


def parse_lines(data):
    return [json.loads(line) for line in data.splitlines()]


def records_of(log):
    """What `show --json` printed when the log was made."""
    return parse_lines((HERE / f"{log}.jsonl").read_bytes())


def narrowed(new, old):
    """`new` without the members that `old` lacks, which a later release may have added."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: narrowed(new[name], old[name]) for name in old if name in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(narrowed, new, old))
    return new


def findings(report):
    return [(it.code, it.index, it.acknowledged_in) for it in report.findings]


def verdict(agent, tool, args=None):
    """Makes a call, and gives its verdict or the code that denied it."""
    try:
        return agent.act(tool, args).verdict
    except actum.Denied as refusal:
        return refusal.code
