/* The log group or keyspace that a call of the Mirror service is about, and what its routes share.
 * False means that the call was taken over: see route_find_group(). */
#pragma once

#include "flotilla/v1/mirror.pb-c.h"
#include "groups/routing/catalog_call.h"
#include "groups/routing/source_seal.h"

#define MIRROR_KIND(name) FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_##name

struct mirror_target {
    struct route_call *call;
    bool is_keyspace;
    uint64_t id;
};

static inline struct source_id mirror_get_source_id(const struct mirror_target *target)
{
    return target->is_keyspace ? (struct source_id){.keyspace_id = target->id}
                               : (struct source_id){.group_id = target->id};
}

bool mirror_check_kind(struct route_call *call, Flotilla__V1__SourceKind kind);

/* Finds any source. */
bool mirror_find_named(struct route_call *call, Flotilla__V1__SourceKind kind, const char *name,
                       struct mirror_target *target);
/* Finds only a mirror that has not been promoted. */
bool mirror_find_opened(struct route_call *call, const Flotilla__V1__MirrorHandle *handle,
                        struct mirror_target *target);

/* Both last until the handler returns. NULL means that it is gone, and the call was refused. */
const Flotilla__Disk__V1__CatalogSource *mirror_get_source(const struct mirror_target *target);
const struct directory_keyspace *mirror_get_keyspace(const struct mirror_target *target);

/* What the catalog keeps of a handshake, in the call's arena. NULL if the call was refused. */
Flotilla__Disk__V1__CatalogSource *mirror_read_original(struct route_call *call,
                                                        const Flotilla__V1__Handshake *original);

/* Fills in the change's target, and proposes it. */
void mirror_change_source(const struct mirror_target *target,
                          Flotilla__Disk__V1__CatalogCommand__ChangeSource *change,
                          catalog_call_handler *handler, void *context);

/* What a mirror stores for its copier:  u8 version | u64 copier | MirrorProgress */
struct mirror_note {
    uint64_t copier;
    Flotilla__V1__MirrorProgress *progress;
};

struct slice mirror_note_encode(struct mirror_note note, struct arena *arena);
/* Into the call's arena. No bytes give an empty progress. */
bool mirror_note_decode(struct route_call *call, struct slice bytes, struct mirror_note *note);
