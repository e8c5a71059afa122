/* Which group's state machine a thread is running. An ASSERT that fails meanwhile is that machine's
 * failure, and stops the process with FATAL_STATE_MACHINE instead of aborting it. */
#pragma once

#include <stdint.h>

/* These do not nest. */
void blame_begin(uint64_t group_id);
void blame_end(void);

/* Zero if the thread runs no machine. */
uint64_t blame_get_group_id(void);
