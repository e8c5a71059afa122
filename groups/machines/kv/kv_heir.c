/* Copies the keys, leases and results of the child's range, and makes its timers and counters.
 *
 * Until the release the parent changes none of these rows, but for dropping deletions, and adding
 * results of later entries. Both are left out, and so every cut gives the same state. */
#include "groups/machines/kv/kv_heir.h"

#include <inttypes.h>

#include "base/fatal.h"
#include "base/reader.h"
#include "groups/machines/kv/kv_arrivals.h"
#include "groups/machines/kv/kv_lease_table.h"
#include "groups/machines/kv/kv_version.h"

enum { GROUP_ID_BYTES = sizeof(uint64_t) };

/* What machine_heir.progress holds. */
struct progress {
    struct key_layout layout;
    uint64_t hand_over_index;
    KvHeader header;
    struct request_ids request_ids;
    size_t start_size;
    size_t end_size;
    uint8_t bounds[]; /* The start of the child's range, then its end. */
};

struct step {
    struct machine_heir *heir;
    struct progress *progress;
    struct key_span range;
    struct buffer timer_key;
};

static void require_sound(const struct machine_heir *heir, bool sound)
{
    if (!sound) {
        fatal_stop(FATAL_STATE_MACHINE, "the state of shard group %" PRIu64 "'s parent is damaged",
                   heir->group_id);
    }
}

/* Skips the host's rows, and the group's id that every key of a cut starts with. */
static bool take_row(const struct machine_heir *heir, struct slice *key, struct slice *value)
{
    while (heir->cut->engine->ops->next(heir->cut, key, value)) {
        require_sound(heir, key->size > GROUP_ID_BYTES);
        *key = slice_skip(*key, GROUP_ID_BYTES);
        if (key->data[0] != MACHINE_HOST_KEY_PREFIX) {
            return true;
        }
    }
    return false;
}

static void put_message(struct machine_heir *heir, enum kv_table table,
                        const ProtobufCMessage *message)
{
    uint8_t key = (uint8_t)table;
    struct buffer row = {0};
    message_append(message, &row);
    heir->put(heir, slice_make(&key, 1), buffer_slice(&row));
    buffer_free(&row);
}

/* NULL if the parent has never been reshaped. Otherwise appends its id to `prefix`. */
static const KvShape *read_parent_shape(const struct machine_heir *heir, struct buffer *prefix,
                                        struct arena *arena)
{
    struct slice key;
    struct slice value;
    while (take_row(heir, &key, &value) && key.data[0] <= KV_TABLE_SHAPE) {
        if (key.data[0] == KV_TABLE_SHAPE) {
            const KvShape *shape =
                message_unpack(&flotilla__disk__v1__kv_shape__descriptor, value, arena);
            require_sound(heir, shape != NULL);
            buffer_append(prefix, slice_make(key.data - GROUP_ID_BYTES, GROUP_ID_BYTES));
            return shape;
        }
    }
    return NULL;
}

static void record_birth(struct machine_heir *heir, const KvShape *parent, uint64_t parent_id,
                         KvHeader *header, struct arena *arena)
{
    KvArrival birth = FLOTILLA__DISK__V1__KV_ARRIVAL__INIT;
    birth.revision = parent->since_revision;
    birth.range_start = parent->range_end;
    birth.range_end = parent->child_range_end;
    birth.group_id = parent_id;
    birth.last_revision = parent->since_revision;
    birth.last_change_revision = parent->since_last_change_revision;
    birth.latest_wall_ms = parent->since_latest_wall_ms;
    struct buffer key = {0};
    heir->put(heir, kv_arrival_enter(header, &birth, &key), message_pack(&birth.base, arena));
    buffer_free(&key);
}

static void accept_hand_over(struct machine_heir *heir, const KvShape *parent, uint64_t parent_id,
                             struct arena *arena)
{
    const KvSettings *settings =
        message_unpack(&flotilla__disk__v1__kv_settings__descriptor, heir->settings, arena);
    require_sound(heir, settings != NULL);
    KvShape shape = FLOTILLA__DISK__V1__KV_SHAPE__INIT;
    shape.range_start = parent->range_end;
    shape.range_end = parent->child_range_end;
    shape.range_generation = parent->range_generation;
    shape.reshaping_id = parent->reshaping_id;
    shape.phase = KV_PHASE(DONE);
    shape.mode = parent->child_mode;
    put_message(heir, KV_TABLE_SHAPE, &shape.base);

    struct progress progress = {.layout = kv_settings_get_layout(settings),
                                .hand_over_index = parent->since_index,
                                .header = FLOTILLA__DISK__V1__KV_HEADER__INIT,
                                .start_size = shape.range_start.len,
                                .end_size = shape.range_end.len};
    progress.header.format_version = KV_FORMAT_VERSION;
    progress.header.payload_version = parent->since_payload_version;
    progress.header.revision = parent->since_revision;
    progress.header.compacted_revision = parent->since_revision;
    progress.header.history_start_revision = parent->since_revision + 1;
    record_birth(heir, parent, parent_id, &progress.header, arena);
    request_ids_open_for_heir(&progress.request_ids, heir);
    buffer_append(&heir->progress, slice_make(&progress, offsetof(struct progress, bounds)));
    buffer_append(&heir->progress, slice_from_field(shape.range_start));
    buffer_append(&heir->progress, slice_from_field(shape.range_end));
    heir->clock_ms = parent->since_ms;
    heir->payload_version = parent->since_payload_version;
}

/* `key` holds the parent's id. */
static void skip_lower_keys(const struct machine_heir *heir, const KvShape *parent,
                            struct buffer *key)
{
    const struct progress *progress = (const void *)heir->progress.data;
    if (!progress->layout.hashed) {
        buffer_append_u8(key, KV_TABLE_LATEST);
        buffer_append(key, slice_from_field(parent->range_end));
        heir->cut->engine->ops->skip_to(heir->cut, buffer_slice(key));
    }
}

static enum machine_inheritance begin(struct machine_heir *heir)
{
    struct arena arena = {0};
    struct buffer key = {0};
    const KvShape *parent = read_parent_shape(heir, &key, &arena);
    enum machine_inheritance outcome = MACHINE_INHERITANCE_TOO_LATE;
    if (parent == NULL || parent->child_group_id < heir->group_id) {
        outcome = MACHINE_INHERITANCE_TOO_EARLY;
    } else if (parent->child_group_id == heir->group_id &&
               parent->phase == KV_PHASE(HANDING_OVER) && parent->hold == KV_HOLD(UNSPECIFIED)) {
        struct reader prefix = reader_make(buffer_slice(&key));
        accept_hand_over(heir, parent, reader_take_u64(&prefix), &arena);
        skip_lower_keys(heir, parent, &key);
        outcome = MACHINE_INHERITANCE_GOES_ON;
    }
    buffer_free(&key);
    arena_free(&arena);
    return outcome;
}

static void add_timer(struct step *step, struct kv_timer timer)
{
    step->heir->put(step->heir, kv_timer_encode(timer, &step->timer_key), SLICE_EMPTY);
    kv_timers_note(&step->progress->header, timer);
}

static void inherit_key(struct step *step, struct slice key, struct slice value)
{
    struct kv_version version;
    require_sound(step->heir, kv_version_decode(value, &version));
    if (!kv_version_exists(&version)) {
        return;
    }
    struct slice subject = kv_row_get_subject(key);
    step->heir->put(step->heir, key, value);
    step->progress->header.key_count++;
    step->progress->header.key_bytes += subject.size + version.value.size;
    if (version.expires_ms != 0) {
        add_timer(step, (struct kv_timer){.due_ms = version.expires_ms, .subject = subject});
    }
}

static void inherit_lease(struct step *step, struct slice key, struct slice value)
{
    struct kv_lease lease;
    require_sound(step->heir, kv_lease_decode(key, value, &lease));
    step->heir->put(step->heir, key, value);
    step->progress->header.lease_bytes += kv_lease_measure(&lease);
    add_timer(step, kv_lease_get_timer(&lease));
}

static void inherit_result(struct step *step, struct slice key, struct slice value)
{
    struct request_record record;
    require_sound(step->heir, request_ids_decode(key, value, &record));
    if (record.position.index < step->progress->hand_over_index) {
        request_ids_adopt(&step->progress->request_ids, &record, step->heir->clock_ms);
    }
}

static bool is_in_range(const struct step *step, struct slice key)
{
    return key_layout_is_within(&step->progress->layout, step->range, kv_row_get_subject(key));
}

static void inherit_row(struct step *step, struct slice key, struct slice value)
{
    uint8_t table = key.data[0];
    if (table == KV_TABLE_LATEST && is_in_range(step, key)) {
        inherit_key(step, key, value);
    } else if (table == KV_TABLE_LEASES && is_in_range(step, key)) {
        inherit_lease(step, key, value);
    } else if (table == KV_TABLE_LEASE_KEYS && is_in_range(step, key)) {
        step->heir->put(step->heir, key, value);
    } else if (table == KV_TABLE_RESULTS &&
               (kv_row_get_subject(key).size == 0 || is_in_range(step, key))) {
        inherit_result(step, key, value);
    }
}

static enum machine_inheritance copy_rows(struct step *step, size_t max_bytes)
{
    size_t read_bytes = 0;
    do {
        struct slice key;
        struct slice value;
        if (!take_row(step->heir, &key, &value) || key.data[0] > KV_TABLE_RESULTS) {
            put_message(step->heir, KV_TABLE_HEADER, &step->progress->header.base);
            request_ids_save(&step->progress->request_ids);
            return MACHINE_INHERITANCE_DONE;
        }
        inherit_row(step, key, value);
        read_bytes += key.size + value.size;
    } while (read_bytes < max_bytes);
    return MACHINE_INHERITANCE_GOES_ON;
}

enum machine_inheritance kv_heir_inherit(struct machine_heir *heir, size_t max_bytes)
{
    enum machine_inheritance outcome =
        heir->progress.size == 0 ? begin(heir) : MACHINE_INHERITANCE_GOES_ON;
    if (outcome != MACHINE_INHERITANCE_GOES_ON) {
        return outcome;
    }
    struct progress *progress = (void *)heir->progress.data;
    struct step step = {
        .heir = heir,
        .progress = progress,
        .range = {slice_make(progress->bounds, progress->start_size),
                  slice_make(progress->bounds + progress->start_size, progress->end_size)},
    };
    outcome = copy_rows(&step, max_bytes);
    buffer_free(&step.timer_key);
    return outcome;
}
