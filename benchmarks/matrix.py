"""The whole speed matrix, as the Markdown tables of docs/speed.md. It needs the `bench` extra.

Each part runs in a process of its own, and one that fails stops no other. With --page, each table replaces the one that
follows the same mark in that file. --tables names a file of tables that were printed earlier, to be put in as well.
"""

import re
import subprocess
import sys
from pathlib import Path

from common import arguments, timed

PARTS = {
    "cold": "cold.py",
    "networks": "networks.py",
    "verbs": "verbs.py --parts shapes models",
    "questions": "verbs.py --parts questions",
    "growth": "verbs.py --parts growth",
    "interfaces": "interfaces.py",
    "chronos": "verbs.py --parts chronos",
}
TABLE = re.compile(r"(<!-- .+ -->)\n(?:\|.*\n)*")


def keep(text):
    print(text, end="", flush=True)
    if given.page:
        new, page = {table[1]: table[0] for table in TABLE.finditer(text)}, Path(given.page)
        page.write_text(TABLE.sub(lambda old: new.get(old[1], old[0]), page.read_text("utf-8")), "utf-8")


given, failed = arguments(__doc__, parts=list(PARTS), page="", tables=""), []
if given.tables:
    keep(Path(given.tables).read_text("utf-8"))
for name in (name for name in given.parts if name != "none"):
    script, *flags = PARTS[name].split()
    command = [sys.executable, Path(__file__).with_name(script), given.data, *flags]
    part, seconds = timed(lambda: subprocess.run(command, stdout=subprocess.PIPE, text=True))
    keep(part.stdout)
    failed += [name] if part.returncode else []
    print(f"{name} took {seconds:.0f} s.", file=sys.stderr)
sys.exit(f"These parts failed: {', '.join(failed)}." if failed else 0)
