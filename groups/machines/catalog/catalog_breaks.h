/* Where a keyspace's history has been broken by recoveries: see flotilla.disk.v1.HistoryBreak. */
#pragma once

#include "flotilla/disk/v1/catalog.pb-c.h"
#include "groups/machines/kv/key_span.h"

enum { CATALOG_MAX_BREAKS = 128 };

/* Keys whose history breaks off. */
struct renewal {
    struct key_span range; /* First, so that they can be sorted as ranges. */
    bool is_gap;
    uint64_t former_group_id;
};

/* Changes the record in memory, which then borrows from the range and `arena`. The range's owner
 * must go on at `revision` or later. Ranges that touch are joined if they come in order. Beyond the
 * bound the oldest two become one that covers both, which can refuse a token but never honour one.
 */
void catalog_note_break(Flotilla__Disk__V1__CatalogSource *source, struct renewal renewal,
                        uint64_t revision, struct arena *arena);

struct key_span catalog_get_break_range(const Flotilla__Disk__V1__HistoryBreak *history_break);
