/* Reads one group's entries back from the shared log. */
#pragma once

#include "groups/raft/entry.h"
#include "storage/log_store.h"

enum stored_entries_outcome {
    STORED_ENTRIES_READ, /* To the end of the log, or until the visitor had enough. */
    STORED_ENTRIES_DAMAGED,
    STORED_ENTRIES_LATER_VERSION,
};

/* The entry is borrowed. Returns false to stop. */
typedef bool stored_entry_visitor(void *context, struct raft_entry *entry);

/* Visits entries in order from from_index, each checked against its CRC and its predecessor's chain
 * value. A gap is damage. Blocks; any thread. */
enum stored_entries_outcome stored_entries_check(struct log_store *store, struct log_id log,
                                                 uint64_t from_index, stored_entry_visitor *visit,
                                                 void *context);

/* The same, but stops the process on anything but STORED_ENTRIES_READ. */
void stored_entries_visit(struct log_store *store, struct log_id log, uint64_t from_index,
                          stored_entry_visitor *visit, void *context);
