/* Writes straight to text: a tree of a long range's keys would take ten times its memory. */
#include <inttypes.h>
#include <jansson.h>

#include "base/assert.h"
#include "rpc/wire/text.h"
#include "server/json/canonical.h"
#include "server/json/fields.h"
#include "server/text/text.h"

static int gather(const char *bytes, size_t size, void *out)
{
    buffer_append(out, slice_make(bytes, size));
    return 0;
}

void canonical_append_text(struct buffer *out, const char *text)
{
    struct buffer repaired = {0};
    rpc_text_append_repaired(&repaired, slice_from_text(text), SIZE_MAX);
    buffer_append_u8(&repaired, '\0');
    json_t *string = json_string((const char *)repaired.data);
    ASSERT(json_dump_callback(string, gather, out, JSON_ENCODE_ANY) == 0);
    json_decref(string);
    buffer_free(&repaired);
}

static void append_choice(struct buffer *out, const ProtobufCEnumDescriptor *type, int number)
{
    const ProtobufCEnumValue *known = protobuf_c_enum_descriptor_get_value(type, number);
    if (known != NULL) {
        buffer_append_format(out, "\"%s\"", known->name);
    } else {
        buffer_append_format(out, "%d", number);
    }
}

static void append_value(struct buffer *out, const ProtobufCFieldDescriptor *field,
                         union field_value value)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_UINT32:
        buffer_append_format(out, "%" PRIu32, value.u32);
        break;
    case PROTOBUF_C_TYPE_INT64:
        buffer_append_format(out, "\"%" PRId64 "\"", value.i64);
        break;
    case PROTOBUF_C_TYPE_UINT64:
        buffer_append_format(out, "\"%" PRIu64 "\"", value.u64);
        break;
    case PROTOBUF_C_TYPE_BOOL:
        buffer_append(out, value.truth ? TEXT("true") : TEXT("false"));
        break;
    case PROTOBUF_C_TYPE_ENUM:
        append_choice(out, field->descriptor, value.choice);
        break;
    case PROTOBUF_C_TYPE_STRING:
        canonical_append_text(out, value.text != NULL ? value.text : "");
        break;
    case PROTOBUF_C_TYPE_BYTES:
        buffer_append_u8(out, '"');
        text_append_base64(out, slice_from_field(value.bytes));
        buffer_append_u8(out, '"');
        break;
    case PROTOBUF_C_TYPE_MESSAGE:
        canonical_append_message(out, value.message);
        break;
    default:
        UNREACHABLE();
    }
}

static bool is_left_out(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    if (field->label == PROTOBUF_C_LABEL_REPEATED || (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)) {
        return field_count_values(message, field) == 0;
    }
    union field_value value = field_get_value(message, field, 0);
    switch (field->type) {
    case PROTOBUF_C_TYPE_STRING:
        return value.text == NULL || value.text[0] == '\0';
    case PROTOBUF_C_TYPE_BYTES:
        return value.bytes.len == 0;
    default:
        return value.u64 == 0;
    }
}

static void append_field(struct buffer *out, const ProtobufCMessage *message,
                         const ProtobufCFieldDescriptor *field)
{
    bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED;
    buffer_append_u8(out, '"');
    buffer_append(out, slice_from_text(field->name));
    buffer_append(out, is_list ? TEXT("\":[") : TEXT("\":"));
    for (size_t i = 0; i < field_count_values(message, field); i++) {
        buffer_append(out, i > 0 ? TEXT(",") : SLICE_EMPTY);
        append_value(out, field, field_get_value(message, field, i));
    }
    buffer_append(out, is_list ? TEXT("]") : SLICE_EMPTY);
}

void canonical_append_message(struct buffer *out, const ProtobufCMessage *message)
{
    buffer_append_u8(out, '{');
    size_t start = out->size;
    for (unsigned i = 0; message != NULL && i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if (!is_left_out(message, field)) {
            buffer_append(out, out->size > start ? TEXT(",") : SLICE_EMPTY);
            append_field(out, message, field);
        }
    }
    buffer_append_u8(out, '}');
}
