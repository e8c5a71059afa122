/* The responses of a watch stream. Each is queued at once, whether or not the stream has room. */
#pragma once

#include "groups/routing/etcd/watch_stream.h"

/* Stands for all of a stream's watches, or for one that was refused. */
enum { WATCH_NO_ID = -1 };

/* These are at the tail's mark. `reason` may be NULL. */
void watch_reply_created(const struct watch *watch);
void watch_reply_refused(struct watch_stream *stream, const char *reason);
void watch_reply_cancelled(const struct watch *watch, const char *reason);
void watch_reply_progress(struct watch_stream *stream, int64_t id);

/* The watch cannot go on below `oldest_revision`. Both make clients start from the contents. */
void watch_reply_compacted(const struct watch *watch, uint64_t oldest_revision);
void watch_reply_too_large(const struct watch *watch, uint64_t revision);

/* Takes what watch_page_pack_event() gave, for whole revisions. */
void watch_reply_events(const struct watch *watch, const struct slice *events, size_t count,
                        uint64_t revision);

/* A failure as Go prints it, which is how clients recognize one in a `reason`. In `arena`. */
const char *watch_quote_failure(const struct status *status, struct arena *arena);
