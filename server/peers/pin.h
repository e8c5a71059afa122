/* A pin names a peer's key: it is the SHA-256 of the certificate's SubjectPublicKeyInfo. */
#pragma once

#include "base/slice.h"

enum { PIN_BYTES = 32, PIN_SET_MAX = 2 };

struct pin {
    uint8_t bytes[PIN_BYTES];
};

static inline struct slice pin_slice(const struct pin *pin)
{
    return slice_make(pin->bytes, sizeof pin->bytes);
}

static inline bool pin_equal(const struct pin *a, const struct pin *b)
{
    return slice_equal(pin_slice(a), pin_slice(b));
}

/* Those of one node: one, or during a rotation two. */
struct pin_set {
    struct pin pins[PIN_SET_MAX];
    size_t count;
};

static inline bool pin_set_has(const struct pin_set *set, const struct pin *pin)
{
    for (size_t i = 0; i < set->count; i++) {
        if (pin_equal(&set->pins[i], pin)) {
            return true;
        }
    }
    return false;
}
