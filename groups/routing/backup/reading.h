/* One call of ReadBackup. It asks one group at a time, and each answer adds blocks and moves the
 * position. A cut is of one history of one group; if that cannot go on, it is abandoned.
 * Only this folder includes this. */
#pragma once

#include "flotilla/peer/v1/backup.pb-c.h"
#include "groups/backup/framing.h"
#include "groups/routing/backup/backup_sources.h"

#define BACKUP_STAGE(name) FLOTILLA__PEER__V1__BACKUP_STAGE__BACKUP_STAGE_##name

enum { READING_MAX_BLOCKS = 1024 };

struct reading {
    struct route_call *call;
    const Flotilla__V1__ReadBackupRequest *request;
    Flotilla__Peer__V1__BackupPosition position;
    Flotilla__V1__ReadBackupResponse response;
    size_t block_bytes;
    uint64_t answer_ms; /* From then on it answers with what it has. */
    unsigned miss_count;
    bool is_done; /* With the source. */
};

/* Adds a block of the kind `KEYS`, `MARK` or so, whose body must last as long as the call. */
#define READING_ADD(reading, kind, field, ...)                                        \
    reading_add(reading, (Flotilla__V1__BackupBlock){.body_case = BACKUP_BLOCK(kind), \
                                                     .field = (__VA_ARGS__)})
void reading_add(struct reading *reading, Flotilla__V1__BackupBlock block);

/* A linearizable read of the position's group. */
void reading_ask(struct reading *reading, struct slice query, host_reply_handler *on_reply);

/* The group's answer, in the call's arena. NULL means that the failure has been dealt with. */
void *reading_take_reply(struct reading *reading, const struct host_reply *reply,
                         const ProtobufCMessageDescriptor *type);

void reading_begin_cut(struct reading *reading, Flotilla__V1__BackupCut *cut);
void reading_end_cut(struct reading *reading);

/* After either, the call may be over. `cause` is shown if too many cuts are abandoned. */
void reading_go_on(struct reading *reading);
void reading_abandon_cut(struct reading *reading, const char *cause);

/* Each asks for what follows the position. */
void reading_ask_shard(struct reading *reading, const struct directory_keyspace *keyspace);
void reading_ask_log(struct reading *reading);
