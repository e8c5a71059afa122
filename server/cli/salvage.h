/* `recover --data-dir`: salvages a stopped node's damaged data, and says what was kept. */
#pragma once

#include "server/cli/command.h"

bool salvage_run(struct cli *cli, const char *directory);
