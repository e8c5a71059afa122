"""Completion, in the real shells, and the man page, in the real formatters."""

import os
import pty
import re
import select
import subprocess

import pytest

from harness import BINARY, ENVIRONMENT, run_cli

# What is typed before the tab key, and the line that it leaves.
CASES = {
    "keysp": "keyspace",
    "help lease keep": "help lease keep-alive",
    "--endpoints a:1 -k get log app": "--endpoints a:1 -k get log append",
    "import --resu": "import --resume-file",
    "serve --data": "serve --data-dir",
    "serve --endp": "serve --endp",
    "scan --consistency st": "scan --consistency stale",
    "export --format=c": "export --format=csv",
    "bench log-a": "bench log-append",
    "import --dry-run some-f": "import --dry-run some-file",
    "import --resume-file=some-f": "import --resume-file=some-file",
    "dev --dir some": "dev --dir some-directory",
    "get some-f": "get some-f",
    "get -- --sta": "get -- --sta",
}

# Each shell without its user's settings, and how it gets a prompt and a key that prints the line.
SHELLS = {
    "bash": (
        ["bash", "--norc", "-i"],
        "source <(flotilla completion bash); PS1=ready'':; "
        """bind -x '"\\C-t": echo "<<$READLINE_LINE>>"'""",
    ),
    "zsh": (
        ["zsh", "-fi"],
        "flotilla completion zsh > _flotilla; fpath+=($PWD); autoload compinit; compinit -uD; "
        """show() { echo "<<$BUFFER>>" }; zle -N show; bindkey -e; bindkey '^T' show; """
        "PS1=ready'':",
    ),
    "fish": (
        ["fish", "--no-config", "-i"],
        "flotilla completion fish | source; set fish_autosuggestion_enabled 0; "
        "function fish_prompt; echo ready'':; end; bind \\t complete; bind \\cu kill-whole-line; "
        """bind \\ct 'printf "<<%s>>" (commandline)'""",
    ),
}


def read_until(screen, pattern):
    shown = ""
    while not (found := re.search(pattern, shown)):
        assert select.select([screen], [], [], 60)[0], shown
        shown += os.read(screen, 65536).decode(errors="replace")
    return found


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key_completes(shell, tmp_path):
    (tmp_path / "some-file").touch()
    (tmp_path / "some-directory").mkdir()
    # Without this, fish starts to make completions from every man page.
    (tmp_path / "fish/generated_completions").mkdir(parents=True)
    command, setup = SHELLS[shell]
    environment = ENVIRONMENT | {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "TERM": "xterm"}
    environment |= dict.fromkeys(["HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"], str(tmp_path))
    screen, terminal = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    with subprocess.Popen(
        ["setsid", "-c", *command], cwd=tmp_path, env=environment, **streams
    ) as process:
        try:
            # Keys that are typed before the shell edits the next line would go to the terminal.
            os.write(screen, f"{setup}\n".encode())
            read_until(screen, "ready:")
            completed = {}
            for typed in CASES:
                os.write(screen, f"flotilla {typed}\t\x14".encode())
                completed[typed] = read_until(screen, r"<<flotilla (.*?)[ /]*>>")[1]
                os.write(screen, b"\x15")
        finally:
            process.kill()
            os.close(screen)
            os.close(terminal)
    assert completed == CASES


def test_the_man_page_is_clean_and_has_what_help_has(tmp_path):
    page = tmp_path / "flotilla.1"
    page.write_text(run_cli("man", env={"SOURCE_DATE_EPOCH": "86400"}).stdout)
    lint = subprocess.run(["mandoc", "-Tlint", "-Wwarning", page], capture_output=True, check=False)
    assert (lint.returncode, lint.stdout) == (0, b"")
    environment = ENVIRONMENT | {"MANWIDTH": "100", "LC_ALL": "C.UTF-8"}
    shown = subprocess.run(
        ["man", "--warnings", "-l", page],
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    )
    assert shown.stderr == ""
    assert "1970-01-02" in shown.stdout

    overview = run_cli("--help").stdout.partition("Flags of every")[0]
    commands = re.findall(r"^  (\S+(?: \S+)?)  +[A-Z]", overview, re.MULTILINE)
    assert (
        re.findall(r"(?m)^   flotilla ([a-z-]+(?: [a-z][a-z-]*(?= |$))?)", shown.stdout) == commands
    )
    text = "".join(shown.stdout.split())
    for command in ["serve", "txn", "import", "completion"]:
        parts = re.split(r"(?m)^(?:Usage|Flags|Examples).*$", run_cli("help", command).stdout)
        for part in parts:
            assert "".join(part.split()) in text
