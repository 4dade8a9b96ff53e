"""The whole speed matrix, one part after another, each in a process of its own. It needs the `bench` extra."""

import subprocess
import sys
from pathlib import Path

from common import arguments, timed

PARTS = [
    "networks.py",
    "verbs.py",
    "interfaces.py",
    "scale.py --series 5000 --peer 1",
    "patchtst.py --seconds 180",
    "streaming.py --peer 1 --ticks 0 --origins 0",
]
given = arguments(__doc__)
for script, *flags in map(str.split, PARTS):
    print(f"\n{script}", *flags, flush=True)
    command = [sys.executable, Path(__file__).with_name(script), given.data, *flags]
    print(f"({timed(lambda: subprocess.run(command, check=True))[1]:.0f} s)")
