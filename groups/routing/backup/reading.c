/* ReadBackup: follows the name to its source, and gathers steps into one response. */
#include "groups/routing/backup/reading.h"

#include "base/assert.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/machines/segment.h"
#include "groups/routing/admin_lookups.h"
#include "groups/routing/backup/backup_routes.h"
#include "groups/routing/mirror/mirror_target.h"

enum {
    POSITION_VERSION = 1,
    MAX_ABANDONED_CUTS = 16,
    /* Small steps share a response until it has this share of a page, these blocks or this age. A
     * step adds at most 3 MiB, in far fewer blocks than are then left. */
    GATHERED_SHARE = 4,
    GATHERED_BLOCKS = READING_MAX_BLOCKS / 2,
    GATHERING_MS = 200,
};

static bool is_keyspace(const struct reading *reading)
{
    return reading->request->kind == MIRROR_KIND(KEYSPACE);
}

static const char *name_kind(const struct reading *reading)
{
    return is_keyspace(reading) ? "keyspace" : "group";
}

static bool has_open_cut(const struct reading *reading)
{
    return reading->position.stage != BACKUP_STAGE(UNSPECIFIED);
}

void reading_add(struct reading *reading, Flotilla__V1__BackupBlock block)
{
    ASSERT(reading->response.n_blocks < READING_MAX_BLOCKS);
    Flotilla__V1__BackupBlock *kept = ARENA_NEW(reading->call->arena, Flotilla__V1__BackupBlock);
    *kept = block;
    kept->base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&flotilla__v1__backup_block__descriptor);
    reading->response.blocks[reading->response.n_blocks++] = kept;
    /* The segments share their place. What counts is the work of reading and decoding them. */
    bool is_segment = block.body_case == BACKUP_BLOCK(KEYS) ||
                      block.body_case == BACKUP_BLOCK(RECORDS) ||
                      block.body_case == BACKUP_BLOCK(CHECKPOINT);
    size_t packed_bytes = protobuf_c_message_get_packed_size(&kept->base);
    reading->block_bytes +=
        is_segment ? MAX(packed_bytes, block.keys->decoded_bytes) : packed_bytes;
}

static void answer(struct reading *reading)
{
    if (!reading->is_done) {
        reading->position.version = POSITION_VERSION;
        reading->response.position =
            slice_to_field(message_pack(&reading->position.base, reading->call->arena));
    }
    route_succeed(reading->call, &reading->response.base);
}

/* ---- Cuts ---- */

void reading_begin_cut(struct reading *reading, Flotilla__V1__BackupCut *cut)
{
    READING_ADD(reading, CUT, cut, cut);
}

static void forget_cut(struct reading *reading)
{
    Flotilla__Peer__V1__BackupPosition rest = FLOTILLA__PEER__V1__BACKUP_POSITION__INIT;
    rest.source_id = reading->position.source_id;
    rest.abandoned_count = reading->position.abandoned_count;
    rest.range_start = reading->position.range_start;
    reading->position = rest;
}

void reading_end_cut(struct reading *reading)
{
    READING_ADD(reading, MARK, mark, BACKUP_MARK(CUT_ENDED));
    reading->position.range_start = reading->position.range_end;
    reading->position.abandoned_count = 0;
    reading->is_done = reading->position.range_end.len == 0;
    forget_cut(reading);
}

void reading_abandon_cut(struct reading *reading, const char *cause)
{
    if (++reading->position.abandoned_count >= MAX_ABANDONED_CUTS) {
        route_refuse(reading->call, REASON_COMPACTED,
                     "the backup lost its place %d times in a row, since %s; back up while less "
                     "is written, or to a faster place",
                     MAX_ABANDONED_CUTS, cause);
        return;
    }
    READING_ADD(reading, MARK, mark, BACKUP_MARK(CUT_ABANDONED));
    forget_cut(reading);
    reading_go_on(reading);
}

/* ---- Asking ---- */

static void step(struct reading *reading);

void reading_ask(struct reading *reading, struct slice query, host_reply_handler *on_reply)
{
    route_submit(reading->call, (struct host_request){.kind = HOST_READ,
                                                      .group_id = reading->position.group_id,
                                                      .payload = query,
                                                      .on_reply = on_reply,
                                                      .context = reading});
}

static void resume(void *context, bool closed)
{
    (void)closed;
    step(context);
}

void *reading_take_reply(struct reading *reading, const struct host_reply *reply,
                         const ProtobufCMessageDescriptor *type)
{
    struct route_call *call = reading->call;
    enum reason reason = reply->status->reason;
    if (has_open_cut(reading) && reason == REASON_COMPACTED) {
        reading_abandon_cut(reading, "the keyspace's history ended before a shard was read");
    } else if (has_open_cut(reading) && reason == REASON_STALE_ROUTE) {
        reading_abandon_cut(reading, "shards split or merged while they were read");
    } else if (reason != REASON_OK) {
        if (reason != REASON_STALE_ROUTE ||
            !route_pause(call, &reading->miss_count, resume, reading)) {
            route_fail(call, reply->status);
        }
    } else if (has_open_cut(reading) && reply->lineage.epoch != reading->position.epoch) {
        reading_abandon_cut(reading, "its group was recovered");
    } else {
        reading->position.epoch = reply->lineage.epoch;
        void *body = message_unpack(type, reply->body, call->arena);
        if (body == NULL) {
            route_refuse(call, REASON_VERSION_UNSUPPORTED,
                         "the replica's answer could not be read; upgrade this node");
        }
        return body;
    }
    return NULL;
}

void reading_go_on(struct reading *reading)
{
    uint32_t asked_bytes = reading->request->max_bytes;
    size_t page_bytes =
        asked_bytes != 0 ? MIN(asked_bytes, SEGMENT_TARGET_BYTES) : SEGMENT_TARGET_BYTES;
    if (reading->is_done || reading->block_bytes >= page_bytes / GATHERED_SHARE ||
        reading->response.n_blocks >= GATHERED_BLOCKS ||
        route_has_passed(reading->call, reading->answer_ms)) {
        answer(reading);
    } else {
        step(reading);
    }
}

/* ---- The source ---- */

/* A namesake takes the place of a source that is gone, as after a restore. */
static void begin_source(struct reading *reading, struct backup_subject subject)
{
    if (reading->position.source_id != 0) {
        READING_ADD(reading, MARK, mark, BACKUP_MARK(SOURCE_DROPPED));
    }
    flotilla__peer__v1__backup_position__init(&reading->position);
    reading->position.source_id = subject.id;
    reading->is_done = subject.id == 0;
    reading->response.gone = reading->is_done;
    if (subject.id != 0) {
        READING_ADD(reading, SOURCE, source, backup_describe(reading->call, subject));
    }
    reading_go_on(reading);
}

/* The position is the client's word, so it must not lead to another source's group. */
static void step_in_keyspace(struct reading *reading, const struct directory_keyspace *keyspace)
{
    const struct directory_group *group =
        directory_get_group(route_get_directory(reading->call), reading->position.group_id);
    if (!has_open_cut(reading) || (group != NULL && group->keyspace_id == keyspace->id)) {
        reading_ask_shard(reading, keyspace);
    } else if (route_require_current_catalog(reading->call)) {
        reading_abandon_cut(reading, "shards were removed while they were read");
    }
}

static void step(struct reading *reading)
{
    struct backup_subject subject = backup_find_subject(
        route_get_directory(reading->call), is_keyspace(reading), reading->request->name);
    if (subject.id == 0 || subject.id != reading->position.source_id) {
        if (route_require_current_catalog(reading->call)) {
            begin_source(reading, subject);
        }
    } else if (subject.keyspace != NULL) {
        step_in_keyspace(reading, subject.keyspace);
    } else {
        reading->position.group_id = subject.id;
        reading_ask_log(reading);
    }
}

void route_backup_read(struct route_call *call)
{
    const Flotilla__V1__ReadBackupRequest *request = (const void *)call->request;
    if (!mirror_check_kind(call, request->kind) ||
        !admin_check_cluster(call, request->expected_cluster_id)) {
        return;
    }
    struct reading *reading = ARENA_NEW(call->arena, struct reading);
    *reading = (struct reading){.call = call,
                                .request = request,
                                .response = FLOTILLA__V1__READ_BACKUP_RESPONSE__INIT,
                                .answer_ms = route_limit_wait(call, GATHERING_MS)};
    const Flotilla__Peer__V1__BackupPosition *position =
        message_unpack(&flotilla__peer__v1__backup_position__descriptor,
                       slice_from_field(request->position), call->arena);
    struct status status;
    if (!catalog_check_name(name_kind(reading), request->name, &status)) {
        route_fail(call, &status);
    } else if (position == NULL || (request->position.len > 0 && position->version == 0)) {
        route_refuse(call, REASON_INVALID_ARGUMENT, "pass the position that the last call gave");
    } else if (position->version > POSITION_VERSION) {
        route_refuse(call, REASON_VERSION_UNSUPPORTED,
                     "the position is from a later release; upgrade this node");
    } else {
        reading->position = *position;
        reading->position.base.n_unknown_fields = 0;
        reading->response.blocks =
            ARENA_ARRAY(call->arena, Flotilla__V1__BackupBlock *, READING_MAX_BLOCKS);
        step(reading);
    }
}
