"""Real data: this machine's Debian package index."""

import subprocess


def read_package_index():
    """Each package's paragraph by its name."""
    index = subprocess.run(["apt-cache", "dumpavail"], capture_output=True, check=True).stdout
    paragraphs = [paragraph for paragraph in index.split(b"\n\n") if paragraph]
    assert len(paragraphs) > 10_000, "the package index is missing: run apt-get update"
    return {text.partition(b"\n")[0].removeprefix(b"Package: "): text for text in paragraphs}
