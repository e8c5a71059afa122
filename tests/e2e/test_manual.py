"""docs/api.md tells the truth."""

import os
import re
import subprocess
import sys
from pathlib import Path

from harness import CODES, ROOT

MANUAL = (ROOT / "docs/api.md").read_text()


def get_block(language):
    return re.search(rf"^```{language}\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)[1]


def test_the_example_prints_what_the_manual_says(cluster, tmp_path):
    (tmp_path / "proto").symlink_to(ROOT / "proto")
    (tmp_path / "example.py").write_text(get_block("python"))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    script = f"{get_block('sh')}\nPYTHONPATH=stubs python3 example.py {cluster[1].address}"
    output = subprocess.check_output(
        ["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, text=True, timeout=120
    )
    assert output == get_block("text")


def test_the_table_of_reasons_has_the_codes_that_the_tests_hold_the_nodes_to():
    table = dict(re.findall(r"^\| `([A-Z_]+)` \| ([A-Z_]+) \|", MANUAL, re.MULTILINE))
    assert table == {reason: code.name for reason, code in CODES.items()}
