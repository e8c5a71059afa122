/* A hash table of them. */
#include "server/metrics/tallies.h"

#include "base/alloc.h"

struct tally *tallies_get(struct tallies *tallies, uint64_t key)
{
    struct tally *tally = NULL;
    HASH_FIND_U64(tallies->first, &key, tally);
    if (tally == NULL) {
        tally = ALLOC(struct tally);
        tally->key = key;
        HASH_ADD_U64(tallies->first, key, tally);
    }
    return tally;
}

void tallies_remove(struct tallies *tallies, struct tally *tally)
{
    HASH_DEL(tallies->first, tally);
    free(tally);
}

void tallies_free(struct tallies *tallies)
{
    struct tally *tally = tallies->first;
    HASH_CLEAR(hh, tallies->first);
    while (tally != NULL) {
        struct tally *next = tally->hh.next;
        free(tally);
        tally = next;
    }
}

void tally_add(struct tally *tally, enum reason reason, uint64_t duration_us)
{
    /* As the client sees it. */
    tally->outcomes[reason == REASON_STALE_ROUTE ? REASON_NOT_LEADER : reason]++;
    durations_add(&tally->durations, duration_us);
}

void tally_merge(struct tally *into, const struct tally *from)
{
    for (size_t i = 0; i < REASON_COUNT; i++) {
        into->outcomes[i] += from->outcomes[i];
    }
    durations_merge(&into->durations, &from->durations);
}
