/* Loads and saves what a log group holds in memory. */
#include "groups/machines/log/log_state.h"

#include <inttypes.h>

#include "base/fatal.h"
#include "base/message.h"
#include "flotilla/disk/v1/settings.pb-c.h"

enum { STATE_VERSION = 1 };

static const uint8_t header_key[] = {0x01};
static const uint8_t cursor_key[] = {0x07};

static void load_settings(struct log_state *log)
{
    const Flotilla__Disk__V1__LogSettings *settings =
        message_unpack(&flotilla__disk__v1__log_settings__descriptor, log->context->settings,
                       log->context->scratch);
    if (settings == NULL) {
        fatal_stop(FATAL_STATE_MACHINE, "the settings of group %" PRIu64 " are damaged",
                   log->context->group_id);
    }
    if (settings->retention != NULL) {
        log->retention.max_age_ms = settings->retention->max_age_ms;
        log->retention.max_bytes = settings->retention->max_bytes;
    }
    log->read_only = settings->mirror;
}

static void load_header(struct log_state *log, struct slice header)
{
    struct reader reader = reader_make(header);
    uint8_t version = reader_take_u8(&reader);
    if (version > STATE_VERSION) {
        fatal_stop(FATAL_VERSION, "the state of group %" PRIu64 " has the later version %u",
                   log->context->group_id, version);
    }
    log->writer_epoch = reader_take_varint(&reader);
    log->sealed = reader_take_u8(&reader) != 0;
    log->read_only = reader_take_u8(&reader) != 0;
    log->whole = reader_take_u8(&reader) != 0;
    log->copy_count = reader_take_varint(&reader);
    log->retention.rests_until_ms = reader_take_varint(&reader);
    offset_map_decode(&log->map, &reader);
    log_index_decode(&log->index, &reader);
    log_checkpoints_decode(&log->checkpoints, &reader);
    log->epoch_floor = reader.rest.size > 0 ? reader_take_varint(&reader) : 0;
    if (version != STATE_VERSION || !reader_is_done(&reader)) {
        fatal_stop(FATAL_STATE_MACHINE, "the state of group %" PRIu64 " is damaged",
                   log->context->group_id);
    }
}

void log_state_load(struct log_state *log, const struct machine_context *context)
{
    *log = (struct log_state){.context = context,
                              .map.context = context,
                              .index.context = context,
                              .checkpoints.context = context};
    load_settings(log);
    struct slice header;
    if (state_get(context->state, slice_make(header_key, sizeof header_key), &header)) {
        load_header(log, header);
    }
}

void log_state_save(const struct log_state *log)
{
    struct buffer header = {0};
    buffer_append_u8(&header, STATE_VERSION);
    buffer_append_varint(&header, log->writer_epoch);
    buffer_append_u8(&header, log->sealed);
    buffer_append_u8(&header, log->read_only);
    buffer_append_u8(&header, log->whole);
    buffer_append_varint(&header, log->copy_count);
    buffer_append_varint(&header, log->retention.rests_until_ms);
    offset_map_encode(&log->map, &header);
    log_index_encode(&log->index, &header);
    log_checkpoints_encode(&log->checkpoints, &header);
    if (log->epoch_floor != 0) {
        buffer_append_varint(&header, log->epoch_floor);
    }
    state_put(log->context->state, slice_make(header_key, sizeof header_key),
              buffer_slice(&header));
    buffer_free(&header);
}

void log_state_free(struct log_state *log)
{
    offset_map_free(&log->map);
}

void log_state_store_cursor(struct log_state *log, struct slice cursor)
{
    state_put(log->context->state, slice_make(cursor_key, sizeof cursor_key), cursor);
}

struct slice log_state_load_cursor(const struct log_state *log)
{
    struct slice cursor;
    return state_get(log->context->state, slice_make(cursor_key, sizeof cursor_key), &cursor)
               ? cursor
               : SLICE_EMPTY;
}
