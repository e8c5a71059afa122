/* Removes a log group's oldest records: up to an offset, or by their age and size. */
#pragma once

#include "groups/machines/log/offset_map.h"

/* Retention acts at most this often, so that a busy group needs few ticks. */
enum { LOG_RETENTION_STEP_MS = 1000 };

struct log_retention {
    uint64_t max_age_ms; /* Zero means no bound, as for max_bytes. */
    uint64_t max_bytes;
    uint64_t rests_until_ms;
};

/* `offset` is at most the map's end. */
void log_retention_trim_to(struct offset_map *map, uint64_t offset);

/* Does a bounded part of what is due. */
void log_retention_enforce(struct log_retention *retention, struct offset_map *map,
                           uint64_t clock_ms);

uint64_t log_retention_get_deadline(const struct log_retention *retention,
                                    const struct offset_map *map);
