/* Gives protobuf-c an arena with a budget: tiny repeated fields otherwise swell 70-fold. */
#include "base/message.h"

struct budget {
    struct arena *arena;
    size_t max_used_bytes;
    bool exceeded;
};

static void *allocate_within_budget(void *context, size_t size)
{
    struct budget *budget = context;
    if (size > budget->max_used_bytes ||
        budget->arena->used_bytes > budget->max_used_bytes - size) {
        budget->exceeded = true;
        return NULL;
    }
    return arena_bytes(budget->arena, size);
}

static void leave_to_arena(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

void *message_try_unpack(const ProtobufCMessageDescriptor *type, struct slice bytes,
                         struct arena *arena, bool *too_large)
{
    struct budget budget = {
        .arena = arena,
        .max_used_bytes = arena->used_bytes + 2 * bytes.size + MESSAGE_MAX_OVERHEAD_BYTES,
    };
    ProtobufCAllocator allocator = {allocate_within_budget, leave_to_arena, &budget};
    void *message = protobuf_c_message_unpack(type, &allocator, bytes.size, bytes.data);
    *too_large = budget.exceeded;
    return message;
}

void *message_unpack(const ProtobufCMessageDescriptor *type, struct slice bytes,
                     struct arena *arena)
{
    bool too_large = false;
    return message_try_unpack(type, bytes, arena, &too_large);
}

void *message_create(const ProtobufCMessageDescriptor *type, struct arena *arena)
{
    void *message = arena_bytes(arena, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

void message_append(const ProtobufCMessage *message, struct buffer *buffer)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    protobuf_c_message_pack(message, buffer_extend(buffer, size));
}

struct slice message_pack(const ProtobufCMessage *message, struct arena *arena)
{
    uint8_t *bytes = arena_bytes(arena, protobuf_c_message_get_packed_size(message));
    return slice_make(bytes, protobuf_c_message_pack(message, bytes));
}
