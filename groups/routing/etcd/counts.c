/* A search through all of them costs far less than one page of a list. */
#include "groups/routing/etcd/counts.h"

#include "base/alloc.h"
#include "groups/common/limits.h"

struct etcd_noted_count {
    struct etcd_count count;
    struct arena arena;
    uint64_t number;
};

static struct etcd_noted_count *find_list(const struct etcd_counts *counts,
                                          const struct etcd_count *wanted)
{
    for (size_t i = 0; counts->noted != NULL && i < ETCD_MAX_COUNTS; i++) {
        const struct etcd_count *count = &counts->noted[i].count;
        if (count->keyspace_id == wanted->keyspace_id && count->revision == wanted->revision &&
            slice_equal(count->span.end, wanted->span.end)) {
            return &counts->noted[i];
        }
    }
    return NULL;
}

static struct etcd_noted_count *find_oldest(struct etcd_counts *counts)
{
    if (counts->noted == NULL) {
        counts->noted = alloc_zeroed(ETCD_MAX_COUNTS, sizeof *counts->noted);
    }
    struct etcd_noted_count *oldest = counts->noted;
    for (size_t i = 1; i < ETCD_MAX_COUNTS; i++) {
        oldest = counts->noted[i].number < oldest->number ? &counts->noted[i] : oldest;
    }
    return oldest;
}

void etcd_counts_note(struct etcd_counts *counts, const struct etcd_count *count)
{
    if (MAX(count->span.start.size, count->span.end.size) > LIMIT_KEY_BYTES + 1) {
        return;
    }
    struct etcd_noted_count *noted = find_list(counts, count);
    noted = noted != NULL ? noted : find_oldest(counts);
    arena_reset(&noted->arena);
    noted->count = *count;
    noted->count.span = key_span_copy(count->span, &noted->arena);
    noted->number = ++counts->note_count;
}

const struct etcd_count *etcd_counts_find(const struct etcd_counts *counts,
                                          const struct etcd_count *wanted)
{
    const struct etcd_noted_count *noted = find_list(counts, wanted);
    return noted != NULL && slice_compare(noted->count.span.start, wanted->span.start) <= 0
               ? &noted->count
               : NULL;
}

void etcd_counts_free(struct etcd_counts *counts)
{
    for (size_t i = 0; counts->noted != NULL && i < ETCD_MAX_COUNTS; i++) {
        arena_free(&counts->noted[i].arena);
    }
    free(counts->noted);
}
