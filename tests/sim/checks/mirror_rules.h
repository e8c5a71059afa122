/* Holds what is read from a mirror to the chronicle of its original. A mirror may be behind, but
 * has nothing of its own and never goes back. Each check returns whether it has seen the latest. */
#pragma once

#include "flotilla/v1/kv.pb-c.h"
#include "flotilla/v1/log.pb-c.h"
#include "tests/sim/checks/chronicle.h"

/* For each key of the story, how many of its changes the mirror is known to have had. */
typedef VECTOR(size_t) mirrored_keys;

/* For linearizable pages, read one after another. `after` is the last key of the pages before. */
bool mirror_check_keys(const struct keyspace_story *story, mirrored_keys *had, struct slice after,
                       const Flotilla__V1__ScanResponse *page);

/* `end_offset` is the highest that the mirror has shown. */
bool mirror_check_records(const struct log_story *story, uint64_t *end_offset,
                          const Flotilla__V1__ReadResponse *page);

/* What a log that was promoted without force must be. */
void mirror_check_whole(const struct log_story *story, const Flotilla__V1__ReadResponse *page);

/* Of the record at `offset`, or of the log's end. */
bool mirror_check_index(const struct log_story *story, uint64_t offset,
                        const Flotilla__V1__GetIndexResponse *index);

/* Takes all its bytes. */
bool mirror_check_checkpoint(const struct log_story *story,
                             const Flotilla__V1__Checkpoint *checkpoint, struct slice bytes);
