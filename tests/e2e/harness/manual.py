"""Runs the shell blocks of a page under docs/ on a cluster, as an operator would.

A line that is only a comment is a step on a machine, which the test takes:

    operator = Operator(cluster, {r"Start (\\w+)\\.": lambda name: cluster[name].start()})
    printed = operator.run_section("recovery.md", "A full disk")
"""

import os
import re
import signal
import subprocess

from harness.cli import BINARY, ENVIRONMENT, check_no_sanitizer_report
from harness.stubs import ROOT


def get_blocks(page, heading=None, language="sh"):
    """The page's blocks, or those between this heading and the next one of any level."""
    text = (ROOT / "docs" / page).read_text()
    if heading is not None:
        text = re.split(r"(?m)^##+ ", re.split(rf"(?m)^##+ {re.escape(heading)}\n", text)[1])[0]
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


class Operator:
    """`steps` maps a comment's pattern to a function of its groups. If that returns a string, the
    block runs it as shell code. `env` sets variables that the blocks use."""

    def __init__(self, cluster, steps=(), env=()):
        self.cluster = cluster
        self.steps = dict(steps)
        self.env = dict(env)

    def take_step(self, text):
        for pattern, step in self.steps.items():
            if found := re.fullmatch(pattern, text):
                code = step(*found.groups())
                return code if isinstance(code, str) else ""
        raise AssertionError(f"the manual has an unknown step: {text}")

    def run_section(self, page, heading):
        """Runs the section's blocks in one shell, and returns what they printed."""
        blocks = get_blocks(page, heading)
        assert blocks, f"'{heading}' has no commands"
        return self.run("".join(blocks))

    def run(self, block):
        """Runs it in the cluster's directory, and returns what it printed. No command may fail."""
        script = re.sub(r"(?m)^ *# (.*)$", r'echo "STEP \1"; read -r code; eval "$code"', block)
        script = script.replace("|| break", "")
        environment = ENVIRONMENT | {
            "PATH": f"{BINARY.parent}:{os.environ['PATH']}",
            "FLOTILLA_ENDPOINTS": self.cluster.endpoints,
        }
        shell = subprocess.Popen(
            ["sh", "-exc", script],
            cwd=self.cluster.directory,
            env=environment | {name: str(value) for name, value in self.env.items()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
        )
        output = ""
        try:
            for line in shell.stdout:
                print(line, end="")
                if line.startswith("STEP "):
                    print(self.take_step(line[5:].strip()), file=shell.stdin, flush=True)
                else:
                    output += line
        except BaseException:
            os.killpg(shell.pid, signal.SIGKILL)  # Its command may wait for an hour.
            raise
        finally:
            shell.communicate()
        check_no_sanitizer_report("a command", output)
        assert shell.returncode == 0
        return output
