/* Reports a broken invariant and aborts, unless a state machine is to blame. */
#include "base/assert.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/blame.h"
#include "base/fatal.h"
#include "base/logging.h"

void assert_abort(const char *condition, const char *file, int line)
{
    uint64_t group_id = blame_get_group_id();
    if (group_id != 0) {
        blame_end();
        fatal_stop(FATAL_STATE_MACHINE,
                   "the state machine of group %" PRIu64 " failed: assertion failed at %s:%d: %s",
                   group_id, file, line, condition);
    }
    LOG_ERROR("assertion failed at %s:%d: %s", file, line, condition);
    abort();
}
