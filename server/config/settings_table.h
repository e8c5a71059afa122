/* The one declaration of every setting of `flotilla serve`. The rows fill a struct settings. */
#pragma once

#include "server/cli/flags.h"

extern const struct flag settings_table[];
