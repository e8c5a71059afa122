/* Fills a message from a JSON object, in a dialect that says how names and plain values are
 * written. Safe on any input. Every failure is INVALID_ARGUMENT. */
#pragma once

#include <jansson.h>

#include "groups/common/status.h"
#include "server/json/fields.h"

struct filling {
    /* Sets NULL for a name that is to be ignored. */
    bool (*find_field)(const struct filling *filling, const ProtobufCMessageDescriptor *type,
                       const char *name, const ProtobufCFieldDescriptor **field);
    /* Of any type but a string or a message. */
    bool (*read_value)(const struct filling *filling, const ProtobufCFieldDescriptor *field,
                       const json_t *json, union field_value *value);
    bool takes_item_for_list;
    struct arena *arena;
    struct status *status;
};

/* A null is as good as no field. Returns NULL on failure. */
ProtobufCMessage *filling_read(const struct filling *filling,
                               const ProtobufCMessageDescriptor *type, json_t *object);

/* Returns `is_sound`. If that is false, the status says that the field must have this form. */
bool filling_expect(const struct filling *filling, bool is_sound,
                    const ProtobufCFieldDescriptor *field, const char *form);

/* NULL unless it is a string without a NUL. */
const char *filling_get_text(const json_t *json);

/* A number, or its digits in a string. */
bool filling_read_unsigned(const json_t *json, uint64_t *number);
