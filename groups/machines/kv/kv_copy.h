/* Takes a KvCopy into a mirror's shard.
 *
 * Keys get the original's mod_revision. The shard's own revision, which orders its history, is the
 * original's where it can be, and otherwise higher: a shard that holds keys of several of the
 * original's gets their revisions in no order. */
#pragma once

#include "groups/machines/kv/kv_marks.h"
#include "groups/machines/kv/kv_shard.h"

/* The shard owns the range, and the copier may write. Changes `mode`, for the caller to store, and
 * sets the reply's `unfinished`. Changes nothing else if it fails. */
bool kv_copy_apply(struct kv_run *run, const KvControl *control, KvMode *mode,
                   KvControlReply *reply, struct status *status);
