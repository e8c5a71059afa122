/* Links, encodes and decodes the versions of a key. */
#include "groups/machines/kv/kv_version.h"

#include "base/macros.h"
#include "base/reader.h"

enum { LINK_FAN_OUT = 16, USUAL_HEAD_BYTES = 64 };

void kv_version_link(struct kv_version *next, const struct kv_version *previous)
{
    next->depth = previous->depth + 1;
    next->link_count = previous->link_count;
    memcpy(next->links, previous->links, sizeof next->links);

    uint64_t stride = 1;
    for (size_t level = 0; previous->depth > 0 && level < KV_MAX_LINKS; level++) {
        if (previous->depth % stride != 0) {
            break;
        }
        next->links[level] = previous->place;
        next->link_count = MAX(next->link_count, level + 1);
        stride *= LINK_FAN_OUT;
    }
}

static void append_place(struct buffer *bytes, struct kv_place place)
{
    buffer_append_varint(bytes, place.revision);
    buffer_append_varint(bytes, place.sequence);
}

static struct kv_place take_place(struct reader *reader)
{
    struct kv_place place;
    place.revision = reader_take_varint(reader);
    place.sequence = (uint32_t)reader_take_varint(reader);
    return place;
}

void kv_version_encode(const struct kv_version *version, struct buffer *bytes)
{
    buffer_reserve(bytes, USUAL_HEAD_BYTES + version->value.size);
    append_place(bytes, version->place);
    buffer_append_varint(bytes, version->lag);
    buffer_append_varint(bytes, version->depth);
    buffer_append_varint(bytes, version->create_revision);
    buffer_append_varint(bytes, version->number);
    buffer_append_varint(bytes, version->lease);
    buffer_append_varint(bytes, version->lease != 0 ? version->lease_ttl_ms : version->expires_ms);
    buffer_append_varint(bytes, version->link_count);
    for (size_t i = 0; i < version->link_count; i++) {
        append_place(bytes, version->links[i]);
    }
    buffer_append(bytes, version->value);
}

bool kv_version_decode(struct slice bytes, struct kv_version *version)
{
    struct reader reader = reader_make(bytes);
    *version = (struct kv_version){.place = take_place(&reader)};
    version->lag = reader_take_varint(&reader);
    version->depth = reader_take_varint(&reader);
    version->create_revision = reader_take_varint(&reader);
    version->number = reader_take_varint(&reader);
    version->lease = reader_take_varint(&reader);
    uint64_t time_ms = reader_take_varint(&reader);
    version->lease_ttl_ms = version->lease != 0 ? time_ms : 0;
    version->expires_ms = version->lease != 0 ? 0 : time_ms;
    version->link_count = reader_take_varint(&reader);
    if (version->link_count > KV_MAX_LINKS) {
        return false;
    }
    for (size_t i = 0; i < version->link_count; i++) {
        version->links[i] = take_place(&reader);
    }
    version->value = reader.rest;
    return !reader.failed;
}
