/* Takes a KvControl to every shard of a mirror that owns part of a range, however they split and
 * merge meanwhile. */
#pragma once

#include "groups/machines/kv/kv_command.h"
#include "groups/routing/mirror/mirror_target.h"

/* What the shards' replies add up to. */
struct mirror_tally {
    uint64_t revision;                      /* The highest. */
    uint64_t copier;                        /* The highest. */
    bool loading;                           /* Some range is in the middle of a cut. */
    bool incomplete;                        /* That, or some range has had no cut at all. */
    bool promoted;                          /* Some shard is no mirror any more. */
    const Flotilla__Disk__V1__KvNote *note; /* The latest, in the call's arena, or NULL. */
};

typedef void mirror_shards_handler(void *context, const struct mirror_tally *tally);

/* `control` is copied, but what it points to must last. Its range is the whole to be covered.
 * A failure finishes the call instead of running the handler. */
void mirror_shards_control(const struct mirror_target *target,
                           const Flotilla__Disk__V1__KvControl *control,
                           mirror_shards_handler *handler, void *context);

/* For an action that is only a flag, over the whole keyspace. */
void mirror_shards_tell(const struct mirror_target *target,
                        Flotilla__Disk__V1__KvControl__ActionCase action, uint64_t copier,
                        mirror_shards_handler *handler, void *context);

/* Whether a request's range, which may be NULL, can be that of a control. */
bool mirror_range_is_sound(const Flotilla__V1__ShardRange *range);
