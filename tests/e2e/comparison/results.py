"""What was measured: runs, and series of the runs that differ only in their round."""

import statistics
import sys
from dataclasses import dataclass, field


@dataclass
class Run:
    """A figure is None where it does not apply. CPU times are for one operation."""

    per_second: float
    nodes_cpu_us: float
    client_cpu_us: float | None = None
    p50_ms: float | None = None
    p99_ms: float | None = None
    read_back: int = 0  # Keys or records that were found as they had been written.
    errors: dict[str, int] = field(default_factory=dict)


@dataclass
class Series:
    """`way` is how the system was set up and called: it is judged by its best."""

    work: str
    system: str
    way: str
    runs: list[Run] = field(default_factory=list)

    def list_figures(self, name):
        return [figure for run in self.runs if (figure := getattr(run, name)) is not None]

    def get_median(self, name):
        figures = self.list_figures(name)
        return statistics.median(figures) if figures else None

    def count_errors(self):
        return sum(sum(run.errors.values()) for run in self.runs)


class Results:
    def __init__(self):
        self._series = {}
        self.failures = []  # Why a cluster did not finish its work.

    def __iter__(self):
        return iter(self._series.values())

    def add(self, work, system, way, run):
        key = work, system, way
        self._series.setdefault(key, Series(*key)).runs.append(run)
        errors = f", errors {run.errors}" if run.errors else ""
        print(f"  {work}: {system}, {way}: {run.per_second:,.0f}/s{errors}", file=sys.stderr)

    def add_failure(self, cause):
        self.failures.append(cause)
        print(f"  FAILED in {cause}", file=sys.stderr)

    def find_best(self, work, systems, figure="per_second", way=None):
        """The highest median rate or the lowest median time, or None if none was measured."""
        found = [
            series
            for series in self
            if series.work == work and series.system in systems and way in (None, series.way)
        ]
        choose = max if figure == "per_second" else min
        return choose(found, key=lambda series: series.get_median(figure), default=None)
