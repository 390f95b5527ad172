#!/usr/bin/env python3
"""Counts how many of the results tables in a folder of threads `moebench import` reads.

The folder is the github-data of a checkout of ik_llama.cpp. docs/import.md has the method and the counts.
"""

import argparse
import json
import random
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SPEED_HEADING = re.compile(r"\b(t/s|tok/s(ec)?|tokens?/s(econd)?)\b|\b(pp|tg)-?\d+\b", re.IGNORECASE)
FIGURE = re.compile(r"-?\d[\d.,]*( ?(±|\+/?-).*)?")
COMMENT_START = re.compile(r"👤 \*\*|#### Description")


@dataclass
class Table:
    path: Path
    line: int  # of its header, from 1
    context: list[str]  # from the start of its comment, with any earlier tables
    lines: list[str]  # the header, the rows and what stands between them

    def paste(self) -> str:
        return "\n".join(self.context + self.lines) + "\n"

    def rows(self) -> list[list[str]]:
        return [entries(line) for line in self.lines[1:] if is_row(line)]

    def damage(self) -> str:
        """Why the text itself is incomplete, or "". A table that people made by hand is not damaged."""
        if not self.rows():
            return "no rows"
        if any(len(row) != len(entries(self.lines[0])) for row in self.rows()):
            return "a row has more or fewer entries than the header"
        return ""


def unquoted(line: str) -> str:
    return line.lstrip("> \t").rstrip()


def entries(line: str) -> list[str]:
    return [entry.strip(" *`\t\xa0") for entry in unquoted(line).removeprefix("|").removesuffix("|").split("|")]


def is_rule(line: str) -> bool:
    return "|" in line and "-" in line and not unquoted(line).strip("|:- ")


def is_row(line: str) -> bool:
    figures = sum(bool(FIGURE.fullmatch(entry)) for entry in entries(line))
    has_speed = any(re.fullmatch(r"\d+[.,]\d+( ?±.*)?", entry) for entry in entries(line))
    return "|" in line and figures > 0 and (unquoted(line).startswith("|") or has_speed)


def is_header(lines: list[str], index: int) -> bool:
    if "|" not in lines[index] or is_row(lines[index]) or is_rule(lines[index]):
        return False
    is_ruled = index + 1 < len(lines) and is_rule(lines[index + 1])
    return is_ruled or (unquoted(lines[index]).startswith("|") and "t/s" in lines[index])


def table_end(lines: list[str], header: int) -> int:
    """Past the last row, and llama-bench's build line. A few lines of log may stand between rows."""
    end = header + 1
    for index in range(header + 1, len(lines)):
        if index > end + 12 or is_header(lines, index) or COMMENT_START.search(lines[index]):
            break
        if is_row(lines[index]) or is_rule(lines[index]) or re.fullmatch(r"build: \w+ \(\d+\)", unquoted(lines[index])):
            end = index + 1
    return end


def tables_in(path: Path) -> Iterator[Table]:
    lines = re.split(r"\r?\n", path.read_bytes().decode(errors="replace").replace("\0", ""))
    start = 0
    for index, line in enumerate(lines):
        if COMMENT_START.search(line):
            start = index + 1
        if is_header(lines, index) and SPEED_HEADING.search(line):
            end = table_end(lines, index)
            table = Table(path, index + 1, lines[start:index], lines[index:end])
            yield table
            if table.damage():  # it would have the next table refused too
                start = end


def run_import(binary: Path, text: str) -> tuple[dict[str, Any] | None, str]:
    done = subprocess.run([binary, "import", "-", "--json"], input=text, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 2):
        raise SystemExit(f"import ended with status {done.returncode} on:\n{text}")
    return (json.loads(done.stdout) if done.returncode == 0 else None), done.stderr.strip()


def import_table(binary: Path, table: Table) -> tuple[dict[str, Any] | None, str]:
    """The record of the whole paste, without the cells that came before this table."""
    record, message = run_import(binary, table.paste())
    context = "\n".join(table.context) + "\n"
    if record and (SPEED_HEADING.search(context) or "eval" in context):
        earlier, _ = run_import(binary, context)
        del record["cells"][: len(earlier["cells"]) if earlier else 0]
    return (record if record and record["cells"] else None), message.rpartition("\n")[2]


def missed_speeds(table: Table, record: dict[str, Any]) -> int:
    """How many figures under a speed's heading have no cell. It shares no code with the reader."""
    speeds = Counter(round(cell["tok_s"]["median"], 3) for cell in record["cells"] if cell["status"] == "ok")
    missed = 0
    for row in table.rows():
        for heading, entry in zip(entries(table.lines[0]), row, strict=False):
            figure = re.match(r"\d+([.,]\d+)?", entry)
            if not figure or not SPEED_HEADING.search(heading) or heading in ("S t/s", "stddev t/s"):
                continue
            speed = round(float(figure[0].replace(",", ".")), 3)
            missed += speed > 0 and speeds[speed] <= 0 and not any("+tg" in other for other in row)
            speeds[speed] -= 1
    return missed


def show(table: Table, record: dict[str, Any]) -> None:
    print(f"\n======== {table.path.name}:{table.line}\n{table.paste()}-------- was read as")
    for number, run in enumerate(record["contenders"]):
        if all(cell["contender"] != number for cell in record["cells"]):
            continue
        gpu, experts = run.get("uses_gpu"), run.get("experts_used")
        print(f"run {number}: {run['model']['name']} | {run['engine']['name']} | GPU {gpu} | experts {experts}")
        for cell in record["cells"]:
            if cell["contender"] == number:
                speed = cell["tok_s"]["median"] if cell["status"] == "ok" else cell["reason"]
                print(
                    "   ",
                    *(f"{key}={cell.get(key)}" for key in ("phase", "tokens", "depth", "parallel", "threads", "kv")),
                    speed,
                )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="ik_llama.cpp's github-data")
    parser.add_argument("--moebench", type=Path, default=Path("build/moebench"), help="the binary")
    parser.add_argument("--failures", action="store_true", help="list each table that was not read, with the message")
    parser.add_argument("--sample", type=int, default=0, help="print this many random tables beside what was read")
    parser.add_argument("--seed", type=int, default=1, help="of the sample")
    options = parser.parse_args()

    tables = [table for path in sorted(options.folder.rglob("*.md")) for table in tables_in(path)]
    if not tables:
        parser.error(f"no results tables in {options.folder}")
    counts: Counter[tuple[bool, bool]] = Counter()  # by whether it is damaged, and whether it was read
    read = []
    for table in tables:
        record, message = import_table(options.moebench, table)
        missed = missed_speeds(table, record) if record else 0
        is_read = record is not None and not missed and bool(table.rows())
        counts[bool(table.damage()), is_read] += 1
        if record and is_read:
            read.append((table, record))
        elif options.failures:
            cause = f"{missed} speeds missed" if missed else message
            print(f"{table.path.name}:{table.line}: [{table.damage() or 'undamaged'}] {cause}")
    for table, record in random.Random(options.seed).sample(read, min(options.sample, len(read))):
        show(table, record)

    undamaged = counts[False, True] + counts[False, False]
    share = counts[False, True] / max(undamaged, 1)
    print(f"{len(tables)} tables; {undamaged} undamaged, of which {counts[False, True]} were read ({share:.1%})")
    print(f"{len(tables) - undamaged} damaged, of which {counts[True, True]} were read")
    return 0 if share >= 0.9 else 1


if __name__ == "__main__":
    raise SystemExit(main())
