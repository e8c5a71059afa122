/* Copies what can still be read of a damaged node's replicas into new stores.
 *
 * Each replica that is kept is a true, but perhaps shorter, prefix of what it was: a state only if
 * every row reads, and entries only while they join up. It is suspended for good: see salvaged.h.
 */
#pragma once

#include "base/vector.h"
#include "storage/engine.h"

enum { SALVAGE_MAX_LOGS = 2 };

/* The engines go on after an error, as if the data ended there. */
struct salvage_sources {
    struct engine *logs[SALVAGE_MAX_LOGS]; /* Readings of one log. Each group takes its best. */
    size_t log_count;
    struct engine *state; /* May be NULL. */
    size_t (*count_errors)(struct engine *engine);
    uint64_t node_id;
};

struct salvage_target {
    struct engine *log; /* Both are empty. */
    struct engine *state;
    uint64_t write_number; /* Above that of any write that the node has made. */
};

struct salvage_outcome {
    uint64_t group_id;
    bool is_kept; /* The rest is zero otherwise. */
    uint64_t last_term;
    uint64_t last_index;
    uint64_t commit_index;
};

typedef VECTOR(struct salvage_outcome) salvage_outcomes;

/* Blocks. Appends an outcome for each group of which there is a trace, and returns the number of
 * the new log's last write. Returns zero, and writes nothing, if not even the catalog's record is
 * left. */
uint64_t salvage_copy(const struct salvage_sources *sources, const struct salvage_target *target,
                      salvage_outcomes *outcomes);
