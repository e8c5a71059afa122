/* Reports a broken invariant and aborts. */
#include "base/assert.h"

#include <stdlib.h>

#include "base/logging.h"

void assert_abort(const char *condition, const char *file, int line)
{
    LOG_ERROR("assertion failed at %s:%d: %s", file, line, condition);
    abort();
}
