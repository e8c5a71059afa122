"""The results as Markdown tables and as JSON."""

import dataclasses
import json

_SERIES_COLUMNS = (
    *(("Work", -42), ("System", -18), ("Way", -13), ("A second", 10), ("Range", 24)),
    *(("p50 ms", 7), ("p99 ms", 7), ("Nodes, µs", 9), ("Client, µs", 10)),
    *(("Read back", 11), ("Errors", 6)),
)
_RATIO_COLUMNS = (
    *(("What", -57), ("Flotilla", 12), ("Other", 12), ("Which is", -27)),
    *(("Ratio", 6), ("By round", 14), ("Target", -21)),
)


def _format(figure):
    if figure is None:
        return ""
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.{1 if figure >= 10 else 2}f}"


def _format_range(figures):
    return f"{_format(min(figures))} to {_format(max(figures))}"


def add_series(report, results):
    """An error counts as a miss, and so do writes of which none was read back."""
    report.begin("Medians, with the CPU time of an operation", _SERIES_COLUMNS)
    works = list(dict.fromkeys(series.work for series in results))
    for series in sorted(results, key=lambda series: works.index(series.work)):
        names = series.work, series.system, series.way
        rates = _format(series.get_median("per_second"))
        spread = _format_range(series.list_figures("per_second"))
        times = map(series.get_median, ("p50_ms", "p99_ms", "nodes_cpu_us", "client_cpu_us"))
        checks = f"{sum(series.list_figures('read_back')):,}", series.count_errors()
        report.add_row(*names, rates, spread, *map(_format, times), *checks)
        report.missed += [
            f"{', '.join(names)}: {run.errors or 'nothing was read back'}"
            for run in series.runs
            if run.errors or not run.read_back
        ]


def add_ratios(report, ratios):
    report.begin("Ratios", _RATIO_COLUMNS)
    for ratio in ratios:
        unit = "/s" if ratio.is_rate else " ms"
        sides = (_format(one.get_median(ratio.figure)) + unit for one in (ratio.ours, ratio.theirs))
        report.add_row(
            ratio.what,
            *sides,
            f"{ratio.theirs.system}, {ratio.theirs.way}",
            _format(ratio.value),
            _format_range(ratio.list_by_round()),
            report.judge(ratio.what, ratio.value, **ratio.bound),
        )


def write_json(path, results, ratios):
    content = {
        "series": [dataclasses.asdict(series) for series in results],
        "ratios": [{"what": ratio.what, "ratio": ratio.value, **ratio.bound} for ratio in ratios],
        "failures": results.failures,
    }
    path.write_text(json.dumps(content, indent=2) + "\n")
