/* Replaces the keys of a mirror's range with a cut of the original's, a page at a time.
 *
 * A cut is too large for one entry, so the shard serves no reads until the last page is in. What
 * happened before the cut is unknown, so the shard gives up its history. */
#pragma once

#include "groups/machines/kv/kv_marks.h"
#include "groups/machines/kv/kv_shard.h"

bool kv_copy_cut_is_sound(const KvCopy *page);

/* Moves `marks`, which are those of the page's range. Changes nothing if it fails. */
bool kv_copy_cut_take_page(struct kv_run *run, const KvCopy *page, struct kv_marks marks,
                           bool *unfinished, struct status *status);
