/* The life of a node, on the main thread: founding or joining, serving and stopping. */
#pragma once

#include "server/data_directory.h"

/* Runs until the signalfd brings a signal other than SIGHUP, or the node is refused. The directory
 * is open. */
bool node_run(const struct settings *settings, struct data_directory *directory, int signal_fd,
              struct refusal *refusal);
