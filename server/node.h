/* The life of a node, on the main thread: founding, serving and stopping. */
#pragma once

#include "server/data_directory.h"
#include "server/peers/secret.h"

/* Runs until `stop_fd` becomes readable, or the node is refused. The directory is open. */
bool node_run(const struct settings *settings, const struct secret *secret,
              struct data_directory *directory, int stop_fd, struct refusal *refusal);
