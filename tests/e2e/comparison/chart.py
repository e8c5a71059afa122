"""Draws each ratio as a bar, and its target as a mark, in SVG.

The scale is logarithmic and starts from a tie, so a loss points left. Times are turned over, so
that right is always better.
"""

import math
from xml.sax.saxutils import escape

_WIDTH, _PLOT_LEFT, _PLOT_WIDTH, _TOP, _ROW = 960, 400, 380, 64, 22
_MET, _MISSED, _NO_TARGET = "#2b7bba", "#d95f02", "#999999"


def _text(x, y, words, anchor="start"):
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def _box(x, y, width, height, colour):
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def _get_lead(ratio, number):
    """As a power of two."""
    return math.log2(number if ratio.is_rate else 1 / number)


def _draw_legend():
    entries = (("target met", _MET), ("target missed", _MISSED), ("no target", _NO_TARGET))
    for place, (words, colour) in enumerate((*entries, ("the target", "black"))):
        x = _PLOT_LEFT + 120 * place
        yield _box(x, 11, 2 if colour == "black" else 12, 12, colour)
        yield _text(x + 17, 22, words)


def _draw_row(ratio, y, locate):
    lead, colour, note = _get_lead(ratio, ratio.value), _NO_TARGET, f"{ratio.value:.2f}"
    marks = []
    if ratio.target is not None:
        wanted = _get_lead(ratio, ratio.target)
        colour = _MET if lead >= wanted else _MISSED
        note += f" ({'at least' if ratio.is_rate else 'at most'} {ratio.target:g})"
        marks = [_box(locate(wanted) - 1, y + 1, 2, _ROW - 2, "black")]
    return [
        _text(_PLOT_LEFT - 12, y + 15, ratio.what, "end"),
        _box(locate(min(lead, 0)), y + 4, abs(locate(lead) - locate(0)), _ROW - 8, colour),
        *marks,
        _text(_PLOT_LEFT + _PLOT_WIDTH + 16, y + 15, note),
    ]


def write_chart(path, ratios):
    leads = [_get_lead(one, number) for one in ratios for number in (one.value, one.target or 1)]
    lowest, highest = math.floor(min(-1, *leads)), math.ceil(max(1, *leads))
    height = _TOP + _ROW * len(ratios) + 12

    def locate(lead):
        return _PLOT_LEFT + _PLOT_WIDTH * (lead - lowest) / (highest - lowest)

    shapes = [_box(0, 0, _WIDTH, height, "white"), *_draw_legend()]
    shapes += [_text(_PLOT_LEFT - 24, _TOP - 10, "Times as fast as the other side", "end")]
    shapes += [_text(_PLOT_LEFT + _PLOT_WIDTH + 16, _TOP - 10, "Ratio (target)")]
    for power in range(lowest, highest + 1):
        colour = "#dddddd" if power else "#777777"
        shapes += [_box(locate(power) - 0.5, _TOP - 4, 1, height - _TOP - 4, colour)]
        label = f"{2**power}" if power >= 0 else f"1/{2**-power}"
        shapes += [_text(locate(power), _TOP - 10, label, "middle")]
    for place, ratio in enumerate(ratios):
        shapes += _draw_row(ratio, _TOP + _ROW * place, locate)
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}"'
        ' font-family="sans-serif" font-size="12">'
    )
    path.write_text("\n".join([opening, *shapes, "</svg>\n"]))
