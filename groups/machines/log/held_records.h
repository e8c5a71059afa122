/* Reads a log group's records from the Raft entries that proposed them. */
#pragma once

#include "groups/machines/log/offset_map.h"

struct held_record {
    struct log_place start;
    uint64_t wall_ms;
    uint64_t clock_ms;
    size_t proposal_bytes; /* Of its whole proposal, as encoded, if it is the first; or zero. */
    struct slice data;     /* Borrowed. */
};

/* Returns false to stop. */
typedef bool held_record_visitor(void *context, const struct held_record *record);

/* Visits records in order from from_offset, which is not trimmed. To bound its work it may stop
 * early, but only after the rest of the first record's entry. */
void held_records_visit(const struct offset_map *map, uint64_t from_offset,
                        held_record_visitor *visit, void *context);
