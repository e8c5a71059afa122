/* One group id for each thread. */
#include "base/blame.h"

static _Thread_local uint64_t blamed_group_id;

void blame_begin(uint64_t group_id)
{
    blamed_group_id = group_id;
}

void blame_end(void)
{
    blamed_group_id = 0;
}

uint64_t blame_get_group_id(void)
{
    return blamed_group_id;
}
