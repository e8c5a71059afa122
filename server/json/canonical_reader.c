/* Measures a text, has jansson parse it, and reads its values. */
#include <ctype.h>

#include "base/quantity.h"
#include "rpc/wire/text.h"
#include "server/json/canonical.h"
#include "server/json/filling.h"

/* ---- The outline of a text: its brackets and commas ---- */

/* The state of a scan is its depth, below these. */
static const uint64_t in_string = UINT64_C(1) << 63;
static const uint64_t after_backslash = UINT64_C(1) << 62;

/* Takes one byte, and returns it unless it belongs to a string. */
static uint8_t step(struct rpc_scan *scan, struct slice text)
{
    uint8_t byte = text.data[scan->offset++];
    if (scan->state & after_backslash) {
        scan->state ^= after_backslash;
    } else if (byte == '"') {
        scan->state ^= in_string;
    } else if (scan->state & in_string) {
        scan->state |= byte == '\\' ? after_backslash : 0;
    } else {
        scan->state += byte == '{' || byte == '[';
        scan->state -= (byte == '}' || byte == ']') && scan->state > 0;
        return byte;
    }
    return '\0';
}

bool canonical_find_end(struct rpc_scan *scan, struct slice text)
{
    while (scan->offset < text.size) {
        step(scan, text);
        if (scan->state == 0) {
            return true;
        }
    }
    return false;
}

/* Of text that begins with an object, which is cut to that. */
static bool check_outline(struct slice *text, struct status *status)
{
    struct rpc_scan scan = {0};
    size_t value_count = 0;
    do {
        uint8_t byte = step(&scan, *text);
        value_count += byte == ',' || byte == '{' || byte == '[';
        if (byte != '\0' && scan.state > CANONICAL_MAX_DEPTH) {
            return status_fail(status, REASON_INVALID_ARGUMENT,
                               "the JSON is nested more than %d deep", CANONICAL_MAX_DEPTH);
        }
    } while (scan.state != 0 && scan.offset < text->size);
    text->size = scan.offset;
    return value_count <= CANONICAL_MAX_VALUES ||
           status_fail(status, REASON_INVALID_ARGUMENT,
                       "the JSON has more than %d values; send it in parts", CANONICAL_MAX_VALUES);
}

/* ---- Names and values ---- */

static bool is_camel_case_of(const char *name, const char *declared)
{
    for (; *declared != '\0'; declared++, name++) {
        bool starts_word = declared[0] == '_' && declared[1] != '\0';
        declared += starts_word;
        if (*name != (starts_word ? toupper((unsigned char)*declared) : *declared)) {
            return false;
        }
    }
    return *name == '\0';
}

static bool find_field(const struct filling *filling, const ProtobufCMessageDescriptor *type,
                       const char *name, const ProtobufCFieldDescriptor **field)
{
    (void)filling;
    *field = protobuf_c_message_descriptor_get_field_by_name(type, name);
    for (unsigned i = 0; *field == NULL && i < type->n_fields; i++) {
        *field = is_camel_case_of(name, type->fields[i].name) ? &type->fields[i] : NULL;
    }
    return true;
}

static bool read_signed(const json_t *json, int64_t min, int64_t max, int64_t *number)
{
    const char *text = filling_get_text(json);
    if (text != NULL) {
        bool is_negative = text[0] == '-';
        uint64_t magnitude = 0;
        if (!quantity_parse_unsigned(text + is_negative, &magnitude) ||
            magnitude > (uint64_t)INT64_MAX + is_negative) {
            return false;
        }
        *number = (int64_t)(is_negative ? 0 - magnitude : magnitude);
    } else if (json_is_real(json)) {
        /* Such as 30.0, as long as it cannot have been rounded. */
        double real = json_real_value(json);
        if (real <= -0x1p53 || real >= 0x1p53 || real != (double)(int64_t)real) {
            return false;
        }
        *number = (int64_t)real;
    } else {
        *number = json_integer_value(json);
    }
    return (text != NULL || json_is_number(json)) && *number >= min && *number <= max;
}

static bool read_choice(const ProtobufCEnumDescriptor *type, const json_t *json, int *choice)
{
    const char *name = filling_get_text(json);
    const ProtobufCEnumValue *known =
        name != NULL ? protobuf_c_enum_descriptor_get_value_by_name(type, name) : NULL;
    int64_t number = known != NULL ? known->value : 0;
    bool is_sound = known != NULL || read_signed(json, INT32_MIN, INT32_MAX, &number);
    *choice = (int)number;
    return is_sound;
}

static bool read_bytes(const json_t *json, struct arena *arena, ProtobufCBinaryData *bytes)
{
    const char *text = filling_get_text(json);
    struct buffer standard = {0};
    buffer_append(&standard, slice_from_text(text != NULL ? text : ""));
    /* Without the line breaks that the base64 command makes. */
    size_t size = 0;
    for (size_t i = 0; i < standard.size; i++) {
        uint8_t digit = standard.data[i];
        standard.data[size] = digit == '-' ? '+' : digit == '_' ? '/' : digit;
        size += digit != '\n' && digit != '\r';
    }
    struct buffer decoded = {0};
    bool is_sound =
        text != NULL && rpc_text_append_base64_decoded(&decoded, slice_make(standard.data, size));
    *bytes = slice_to_field(arena_copy(arena, buffer_slice(&decoded)));
    buffer_free(&standard);
    buffer_free(&decoded);
    return is_sound;
}

static bool read_value(const struct filling *filling, const ProtobufCFieldDescriptor *field,
                       const json_t *json, union field_value *value)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT64:
        return filling_expect(filling, read_signed(json, INT64_MIN, INT64_MAX, &value->i64), field,
                              "a whole number of 64 bits");
    case PROTOBUF_C_TYPE_UINT64:
        return filling_expect(filling, filling_read_unsigned(json, &value->u64), field,
                              "a whole number, zero or more");
    case PROTOBUF_C_TYPE_BOOL:
        value->truth = json_is_true(json);
        return filling_expect(filling, json_is_boolean(json), field, "true or false");
    case PROTOBUF_C_TYPE_ENUM:
        return filling_expect(filling, read_choice(field->descriptor, json, &value->choice), field,
                              "one of its type's names, in capitals, or a number");
    case PROTOBUF_C_TYPE_BYTES:
        return filling_expect(filling, read_bytes(json, filling->arena, &value->bytes), field,
                              "a string of base64");
    default:
        return filling_expect(filling, false, field, "set through gRPC");
    }
}

ProtobufCMessage *canonical_read_message(const ProtobufCMessageDescriptor *type, struct slice text,
                                         struct arena *arena, struct status *status)
{
    while (text.size > 0 && isspace(text.data[0])) {
        text = slice_skip(text, 1);
    }
    if (text.size == 0) {
        return message_create(type, arena);
    }
    if (text.data[0] != '{') {
        status_fail(status, REASON_INVALID_ARGUMENT, "a request must be a JSON object");
        return NULL;
    }
    if (!check_outline(&text, status)) {
        return NULL;
    }
    json_error_t error;
    json_t *object = json_loadb((const char *)text.data, text.size,
                                JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (object == NULL) {
        /* The rest of jansson's text quotes the input, which may be a password. */
        const char *quotation = strstr(error.text, " near ");
        status_fail(status, REASON_INVALID_ARGUMENT, "the JSON is malformed at byte %d: %.*s",
                    error.position,
                    quotation != NULL ? (int)(quotation - error.text) : JSON_ERROR_TEXT_LENGTH,
                    error.text);
        return NULL;
    }
    struct filling filling = {
        .find_field = find_field, .read_value = read_value, .arena = arena, .status = status};
    ProtobufCMessage *message = filling_read(&filling, type, object);
    json_decref(object);
    return message;
}
