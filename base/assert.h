/* Checks of our own invariants. They stay on in release builds; outside input is never asserted. */
#pragma once

#define ASSERT(condition) \
    (__builtin_expect(!!(condition), 1) ? (void)0 : assert_abort(#condition, __FILE__, __LINE__))

#define UNREACHABLE() assert_abort("unreachable", __FILE__, __LINE__)

_Noreturn void assert_abort(const char *condition, const char *file, int line);
