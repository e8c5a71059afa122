/* Remembers how many keys some spans had at some revisions.
 *
 * Each page of a list says how many keys are left. Counting them anew would make a list cost the
 * square of its length, but a later page need only count those that have been passed since. */
#pragma once

#include "base/buffer.h"
#include "groups/machines/kv/key_span.h"

enum { ETCD_MAX_COUNTS = 256 };

struct etcd_count {
    uint64_t keyspace_id;
    uint64_t revision;
    struct key_span span;
    uint64_t key_count;
};

/* Zero is empty. It replaces the least recently noted. */
struct etcd_counts {
    struct etcd_noted_count *noted;
    uint64_t note_count;
};

/* Replaces what it has for a span with the same end. */
void etcd_counts_note(struct etcd_counts *counts, const struct etcd_count *count);

/* One whose span has the same end as the wanted one's, and starts no later. It lasts until the next
 * note. NULL if there is none. */
const struct etcd_count *etcd_counts_find(const struct etcd_counts *counts,
                                          const struct etcd_count *wanted);

void etcd_counts_free(struct etcd_counts *counts);
