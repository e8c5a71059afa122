/* Encodes a standpoint, and looks for it in etcd's history. */
#include "server/cli/etcd/standpoint.h"

#include <inttypes.h>

#include "base/checksum.h"
#include "base/reader.h"
#include "server/cli/etcd/etcd_reads.h"

enum { STANDPOINT_VERSION = 1 };

#define ADVICE                                                                                    \
    "so it was restored or replaced; the copy is as it was: delete it and import again, or take " \
    "it as it is with `flotilla mirror --promote`"

void standpoint_free(struct standpoint *point)
{
    buffer_free(&point->loaded_key);
    buffer_free(&point->changed_key);
    *point = (struct standpoint){0};
}

struct slice standpoint_encode(const struct standpoint *point, struct arena *arena)
{
    struct buffer bytes = {0};
    buffer_append_u8(&bytes, STANDPOINT_VERSION);
    buffer_append_varint(&bytes, point->revision);
    buffer_append_u8(&bytes, point->is_loading);
    buffer_append_sized(&bytes, buffer_slice(&point->loaded_key));
    buffer_append_sized(&bytes, buffer_slice(&point->changed_key));
    buffer_append_varint(&bytes, point->changed_revision);
    buffer_append_u64(&bytes, point->changed_digest);
    struct slice encoded = arena_copy(arena, buffer_slice(&bytes));
    buffer_free(&bytes);
    return encoded;
}

bool standpoint_decode(struct slice bytes, struct standpoint *point, struct failure *failure)
{
    standpoint_free(point);
    if (bytes.size == 0) {
        return true;
    }
    struct reader reader = reader_make(bytes);
    bool is_known = reader_take_u8(&reader) == STANDPOINT_VERSION;
    point->revision = reader_take_varint(&reader);
    point->is_loading = reader_take_u8(&reader) != 0;
    buffer_assign(&point->loaded_key, reader_take_sized(&reader));
    buffer_assign(&point->changed_key, reader_take_sized(&reader));
    point->changed_revision = reader_take_varint(&reader);
    point->changed_digest = reader_take_u64(&reader);
    return (is_known && reader_is_done(&reader)) ||
           failure_set(failure, "VERSION_UNSUPPORTED",
                       "the copy's progress is from a later release; go on with that one");
}

static uint64_t digest(const Mvccpb__KeyValue *pair)
{
    if (pair == NULL || pair->version == 0) {
        return 0;
    }
    struct buffer numbers = {0};
    buffer_append_u64(&numbers, (uint64_t)pair->create_revision);
    buffer_append_u64(&numbers, (uint64_t)pair->mod_revision);
    buffer_append_u64(&numbers, (uint64_t)pair->version);
    buffer_append_u64(&numbers, (uint64_t)pair->lease);
    uint64_t seed = checksum_hash64(buffer_slice(&numbers), 0);
    buffer_free(&numbers);
    return checksum_hash64(slice_from_field(pair->value), seed) | 1;
}

void standpoint_note_change(struct standpoint *point, const Mvccpb__KeyValue *change)
{
    struct slice key = slice_from_field(change->key);
    if ((uint64_t)change->mod_revision > point->changed_revision) {
        buffer_assign(&point->changed_key, key);
        point->changed_revision = (uint64_t)change->mod_revision;
        point->changed_digest = digest(change);
    } else if (slice_equal(key, buffer_slice(&point->changed_key))) {
        /* Changed twice in one revision, it may have left no trace. */
        buffer_clear(&point->changed_key);
    }
}

static bool refuse_other_history(const struct standpoint *point, struct etcd_client *etcd)
{
    return failure_set(&etcd->cli->failure, "LINEAGE_MISMATCH",
                       "etcd's revision %" PRIu64 " is not the one that was copied, " ADVICE,
                       point->changed_revision);
}

/* Without the history, only a key that has not changed since says anything. Returns false. */
static bool check_present(const struct standpoint *point, struct etcd_client *etcd,
                          struct arena *arena)
{
    const Mvccpb__KeyValue *pair = NULL;
    if (!etcd_read_key(etcd, buffer_slice(&point->changed_key), 0, arena, &pair)) {
        return false;
    }
    if (pair != NULL && (uint64_t)pair->mod_revision <= point->revision &&
        digest(pair) != point->changed_digest) {
        return refuse_other_history(point, etcd);
    }
    return failure_set(&etcd->cli->failure, "COMPACTED", "etcd has compacted revision %" PRIu64,
                       point->revision);
}

static bool check_change(const struct standpoint *point, struct etcd_client *etcd,
                         struct arena *arena)
{
    struct failure *failure = &etcd->cli->failure;
    struct slice key = buffer_slice(&point->changed_key);
    const Mvccpb__KeyValue *pair = NULL;
    if (!etcd_read_key(etcd, key, point->revision, arena, &pair)) {
        return failure_forgive(failure, "COMPACTED") && check_present(point, etcd, arena);
    }
    if (digest(pair) != point->changed_digest) {
        return refuse_other_history(point, etcd);
    }
    if (pair != NULL) {
        return true;
    }
    if (!etcd_read_key(etcd, key, point->changed_revision - 1, arena, &pair)) {
        return failure_forgive(failure, "COMPACTED");
    }
    return pair != NULL || refuse_other_history(point, etcd);
}

bool standpoint_check(const struct standpoint *point, struct etcd_client *etcd, uint64_t head)
{
    if (head < point->revision) {
        return failure_set(&etcd->cli->failure, "LINEAGE_MISMATCH",
                           "etcd is at revision %" PRIu64 " and the copy at %" PRIu64 ", " ADVICE,
                           head, point->revision);
    }
    struct arena arena = {0};
    bool ok = point->changed_key.size == 0 || check_change(point, etcd, &arena);
    arena_free(&arena);
    return ok;
}
