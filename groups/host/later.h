/* Keeps the calls that host_call_later() has promised. */
#pragma once

#include "base/containers.h"

struct host;

LIST_HEAD(later_list, later);

/* Makes every call now, as closed. False if there was none. */
bool later_end_all(struct host *host);
