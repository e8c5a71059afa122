/* Starts a development cluster's nodes, keeps them running, and stops them on a signal. */
#pragma once

#include "server/dev/layout.h"

/* Returns the exit code, once no child is left. */
int dev_supervise(const struct dev_layout *layout);
