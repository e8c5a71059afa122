"""The targets, and the ratios that the results give for them."""

from dataclasses import dataclass

from comparison.calls import BATCHES, GETS, LARGE_PUTS, LONE_PUTS, PACED_PUTS, PUTS
from comparison.counts import COUNTS
from comparison.results import Series
from comparison.stores import (
    BARE,
    COMPATIBLE,
    ETCD_SIDES,
    NATIVE,
    ONE_LOOP,
    TWO_LOOPS,
    describe_shards,
)
from comparison.streams import DRAGONBOAT, PACKED, RECORD_SIZES, name_work


@dataclass
class Ratio:
    """`target` is the least for a rate, the most for a time, and None if there is none."""

    what: str
    ours: Series
    theirs: Series
    figure: str
    target: float | None

    @property
    def is_rate(self):
        return self.figure == "per_second"

    @property
    def value(self):
        return self.ours.get_median(self.figure) / self.theirs.get_median(self.figure)

    @property
    def bound(self):
        return {"at_least" if self.is_rate else "at_most": self.target}

    def list_by_round(self):
        figures = (series.list_figures(self.figure) for series in (self.ours, self.theirs))
        return [ours / theirs for ours, theirs in zip(*figures, strict=False)]


def find_ratios(options, results):
    """Those of which both sides were measured."""
    ratios, best = [], results.find_best

    def add(what, target, ours, theirs, figure="per_second"):
        if ours and theirs:
            ratios.append(Ratio(what, ours, theirs, figure, target))

    def add_etcd(what, target, work, system=NATIVE, figure="per_second", way=None):
        add(what, target, best(work, [system], figure, way), best(work, ETCD_SIDES, figure), figure)

    for work, target in ((PUTS.name, 3), (GETS.name, 8)):
        add_etcd(f"{work}, best shard count", target, work)
        add_etcd(f"{work}, one shard", target, work, way=describe_shards(1))
    add_etcd("puts through the etcd API", 2.5, PUTS.name, COMPATIBLE)
    add_etcd("gets through the etcd API", 6, GETS.name, COMPATIBLE)
    for work in (PUTS.name, GETS.name):
        native = best(work, [NATIVE], way=describe_shards(1))  # A tenant is one shard.
        add(f"{work}, the etcd API against our own", 0.85, best(work, [COMPATIBLE]), native)
    add_etcd("p50 of one put at a time", 0.6, LONE_PUTS.name, figure="p50_ms")
    add_etcd("p99 of puts in an open loop", 0.5, PACED_PUTS, figure="p99_ms")
    add_etcd(BATCHES.name, 3, BATCHES.name)

    packings = (
        ("1 a proposal", 1, 1, 1.5),
        (f"{PACKED} a proposal against 1", PACKED, 1, None),  # Unlike work.
        (f"{PACKED} a proposal on both sides", PACKED, PACKED, 1.5),
    )
    for what, our_packing, their_packing, target in packings:
        for groups in options.groups:
            for size in RECORD_SIZES:
                ours = best(name_work(groups, size, our_packing), [NATIVE])
                theirs = best(name_work(groups, size, their_packing), [DRAGONBOAT])
                add(f"{size} B records, {groups:,} groups, {what}", target, ours, theirs)

    add("gets against a bare server", 0.6, best(GETS.name, [NATIVE]), best(GETS.name, [BARE]))
    if large := best(LARGE_PUTS.name, [NATIVE]):
        add(LARGE_PUTS.name, 0.7, large, best(PUTS.name, [NATIVE], way=large.way))
    for work in (GETS.name, BATCHES.name, COUNTS):
        add(f"{work}, with a second loop", 1, best(work, [TWO_LOOPS]), best(work, [ONE_LOOP]))
    return ratios
