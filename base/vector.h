/* A typed, growing array. Zero is an empty vector; growing moves the items. */
#pragma once

#include "base/alloc.h"

#define VECTOR(type)     \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

/* `item` must not read from the vector itself. */
#define VECTOR_PUSH(vector, ...)                                                  \
    do {                                                                          \
        if ((vector)->count == (vector)->capacity) {                              \
            (vector)->capacity = 2 * (vector)->capacity + 4;                      \
            (vector)->items = alloc_resize((vector)->items, (vector)->capacity,   \
                                           sizeof(__typeof__(*(vector)->items))); \
        }                                                                         \
        (vector)->items[(vector)->count] = (__VA_ARGS__);                         \
        (vector)->count++;                                                        \
    } while (0)

/* Declares `item` as a pointer to each item in turn. The vector must not grow meanwhile. */
#define VECTOR_FOREACH(item, vector)                             \
    for (__typeof__(*(vector)->items) *(item) = (vector)->items; \
         (item) != NULL && (item) < (vector)->items + (vector)->count; (item)++)

#define VECTOR_FREE(vector)                       \
    do {                                          \
        free((vector)->items);                    \
        (vector)->items = NULL;                   \
        (vector)->count = (vector)->capacity = 0; \
    } while (0)
