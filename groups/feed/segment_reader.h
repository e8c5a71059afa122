/* Checks and decodes the segments that groups/machines/segment.h makes. Safe on any input.
 * Each function returns NULL, or what is wrong, as words that can follow "a segment". */
#pragma once

#include "base/macros.h"
#include "base/message.h"
#include "flotilla/v1/feed.pb-c.h"

enum { SEGMENT_MAX_DECODED_BYTES = 16 * MIB, SEGMENT_MAX_ROWS = 1024 * 1024 };

/* Checks the CRC and the size, and decompresses into `arena`. */
const char *segment_open(const Flotilla__V1__Segment *segment, struct arena *arena,
                         struct slice *bytes);

/* These set the list and count of `rows`, in `arena`. The rows borrow from the opened `bytes`. */
const char *segment_read_records(struct slice bytes, struct arena *arena, Flotilla__V1__Rows *rows);
const char *segment_read_changes(struct slice bytes, struct arena *arena, Flotilla__V1__Rows *rows);
