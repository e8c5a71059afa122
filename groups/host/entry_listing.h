/* Serves flotilla.peer.v1.Control.ListEntries from the stored log. */
#pragma once

#include "groups/host/tasks.h"

enum {
    ENTRY_LISTING_MAX_COUNT = 1000,
    ENTRY_LISTING_MAX_READ_BYTES = 32 * 1024 * 1024, /* The entry that passes it is the last. */
};

/* Takes the task, and answers it unless the replica stops. */
void entry_listing_start(struct task *task, uint64_t first_index, size_t max_count);
