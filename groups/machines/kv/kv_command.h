/* What a shard and those who send it commands agree on: the messages and their bounds. */
#pragma once

#include "base/message.h"
#include "flotilla/disk/v1/kv.pb-c.h"
#include "groups/common/limits.h"
#include "groups/machines/kv/key_layout.h"

typedef Flotilla__Disk__V1__KvCommand KvCommand;
typedef Flotilla__Disk__V1__KvRequest KvRequest;
typedef Flotilla__Disk__V1__KvOperation KvOperation;
typedef Flotilla__Disk__V1__KvPut KvPut;
typedef Flotilla__Disk__V1__KvGet KvGet;
typedef Flotilla__Disk__V1__KvDelete KvDelete;
typedef Flotilla__Disk__V1__KvSpan KvSpan;
typedef Flotilla__Disk__V1__KvSpanSet KvSpanSet;
typedef Flotilla__Disk__V1__KvDeleteSpan KvDeleteSpan;
typedef Flotilla__Disk__V1__KvScan KvScan;
typedef Flotilla__Disk__V1__KvCompare KvCompare;
typedef Flotilla__Disk__V1__KvTxn KvTxn;
typedef Flotilla__Disk__V1__KvCompact KvCompact;
typedef Flotilla__Disk__V1__KvGrantLease KvGrantLease;
typedef Flotilla__Disk__V1__KvGetLease KvGetLease;
typedef Flotilla__Disk__V1__KvReply KvReply;
typedef Flotilla__Disk__V1__KvOutcome KvOutcome;
typedef Flotilla__Disk__V1__KvResult KvResult;
typedef Flotilla__Disk__V1__KvItem KvItem;
typedef Flotilla__Disk__V1__KvLease KvLease;
typedef Flotilla__Disk__V1__KvHeader KvHeader;
typedef Flotilla__Disk__V1__KvShape KvShape;
typedef Flotilla__Disk__V1__KvReshape KvReshape;
typedef Flotilla__Disk__V1__KvReshape__Split KvSplit;
typedef Flotilla__Disk__V1__KvReshape__Absorb KvAbsorb;
typedef Flotilla__Disk__V1__KvReshapeReply KvReshapeReply;
typedef Flotilla__Disk__V1__KvSample KvSample;
typedef Flotilla__Disk__V1__KvCargo KvCargo;
typedef Flotilla__Disk__V1__KvCargo__Lease KvCargoLease;
typedef Flotilla__Disk__V1__KvCargo__Result KvCargoResult;
typedef Flotilla__Disk__V1__KvMark KvMark;
typedef Flotilla__Disk__V1__KvNote KvNote;
typedef Flotilla__Disk__V1__KvMode KvMode;
typedef Flotilla__Disk__V1__KvCopy KvCopy;
typedef Flotilla__Disk__V1__KvControl KvControl;
typedef Flotilla__Disk__V1__KvControlReply KvControlReply;
typedef Flotilla__V1__Change KvCopiedChange;

/* KV_NEW(arena, put) is an empty KvPut. */
#define KV_NEW(arena, name) message_create(&flotilla__disk__v1__kv_##name##__descriptor, arena)

/* The cases of the oneofs. */
#define KV_ACTION(name) FLOTILLA__DISK__V1__KV_REQUEST__ACTION_##name
#define KV_KIND(name) FLOTILLA__DISK__V1__KV_OPERATION__KIND_##name
#define KV_OPERAND(name) FLOTILLA__DISK__V1__KV_COMPARE__OPERAND_##name
#define KV_STEP(name) FLOTILLA__DISK__V1__KV_RESHAPE__STEP_##name
#define KV_CONTROL(name) FLOTILLA__DISK__V1__KV_CONTROL__ACTION_##name

#define KV_PHASE(name) FLOTILLA__DISK__V1__KV_PHASE__KV_PHASE_##name
#define KV_CAUSE(name) FLOTILLA__DISK__V1__KV_CAUSE__KV_CAUSE_##name
#define KV_HOLD(name) FLOTILLA__DISK__V1__KV_HOLD__KV_HOLD_##name

#define KV_MAX_TTL_MS ((uint64_t)10 * 1000 * 1000 * 1000 * 1000)
/* Of the native API. etcd's negative ids are stored as the higher ones. */
#define KV_MAX_LEASE_ID ((uint64_t)INT64_MAX)
/* Leaves a promoted mirror more revisions than it can ever use. */
#define KV_MAX_COPIED_REVISION ((uint64_t)INT64_MAX / 2)

/* These decide outcomes, so changing one needs a new payload version. */
enum {
    /* For the items of a reply. The rest is for framing, and an error for each operation. */
    KV_REPLY_ROOM_BYTES = LIMIT_REPLY_BYTES - 512 * KIB,
    KV_ITEM_OVERHEAD_BYTES = 80,
    KV_MAX_ITEM_BYTES = LIMIT_KEY_BYTES + LIMIT_VALUE_BYTES + KV_ITEM_OVERHEAD_BYTES,
    /* A lease's keys are deleted by one entry. */
    KV_MAX_LEASE_KEYS = 10 * 1000,
    KV_MAX_LEASE_BYTES = 32 * MIB,
    KV_MAX_LISTED_LEASES = 250 * 1000,
    KV_MAX_TXN_DEPTH = 64,
    KV_MAX_BOUND_BYTES = 1 * KIB, /* Of a sort key at which a shard splits. */
    KV_MAX_CARGO_BYTES = 1 * MIB, /* All that a donor holds travels in one entry. */
    KV_MAX_MARKS = 256,           /* Of one shard of a mirror. */
    KV_MAX_NOTE_BYTES = 256 * KIB,
    KV_MAX_COPIED_LEASES = 16 * 1024, /* In one entry. */
};

struct key_span kv_span_get_keys(const KvSpan *span);
struct key_span kv_span_get_hashes(const KvSpan *span);
struct key_span kv_control_get_range(const KvControl *control);
struct key_span kv_shape_get_range(const KvShape *shape);
/* Those whose rows are all there: its range, and during a hand-over the child's. */
struct key_span kv_shape_get_holdings(const KvShape *shape);

bool kv_request_writes(const KvRequest *request);
/* Whether it may put a key or grant a lease, and so is refused during an alarm. */
bool kv_request_adds_data(const KvRequest *request);
bool kv_reshape_writes(const KvReshape *reshape);

/* How much of a reply's room these take. */
size_t kv_measure_item(const KvItem *item);
size_t kv_measure_outcome(const KvOutcome *outcome);

/* A lease's id holds a few bits of its unit's hash, so that using it with another unit can be told
 * from using one that has ended. Any id fits the empty unit. */
uint64_t kv_make_lease_id(struct slice unit, uint64_t random);
bool kv_lease_id_fits_unit(uint64_t id, struct slice unit);

/* Whether a shard could hold these, which come from a mirror's original or from a backup. */
bool kv_lease_is_sound(const struct key_layout *layout, struct slice unit, uint64_t id,
                       uint64_t ttl_ms);
bool kv_copied_change_is_sound(const KvCopiedChange *change, uint64_t max_revision);
