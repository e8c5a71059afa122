/* cmocka, the headers that it needs first, and assertions on our own types. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/slice.h"

#define assert_slice_equal(actual, expected)                             \
    do {                                                                 \
        struct slice actual_ = (actual);                                 \
        struct slice expected_ = (expected);                             \
        assert_int_equal(actual_.size, expected_.size);                  \
        assert_memory_equal(actual_.data, expected_.data, actual_.size); \
    } while (0)
