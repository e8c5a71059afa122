/* The segments of history that a loop has lately sent. A source's history never changes, so others
 * that catch up over the same stretch get them with no read and no compression. */
#pragma once

#include <stdbool.h>

#include "base/vector.h"
#include "flotilla/v1/feed.pb-c.h"

struct part;

/* Zero is an empty one. It empties itself with time, and when the host closes. */
struct shelf {
    VECTOR(struct shelved) segments; /* The oldest first. */
    size_t bytes;
    bool is_call_pending;
};

/* The segment leads from the part's mark to `end_mark`, in whole transactions and under one index.
 * It is copied. */
void shelf_keep(const struct part *part, const Flotilla__V1__Segment *segment, uint64_t end_mark);

void shelf_empty(struct shelf *shelf);

/* Sends the segment that starts at the part's mark, and has the part go on. If there is none, it
 * gives the next mark at which one starts, or zero: a read that stops there falls into step. */
bool shelf_try_sending(struct part *part, uint64_t *next_start_mark);
