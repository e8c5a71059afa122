/* Passwords and tokens as people keep them in files and variables. No refusal quotes one. */
#pragma once

#include "base/arena.h"
#include "server/refusal.h"

/* The file's one line, in `arena`. A byte order mark and line endings at its end make no
 * difference. NULL after a refusal. Blocks. */
const char *credential_file_read(const char *path, struct arena *arena, struct refusal *refusal);

/* `source` names where it came from. */
bool credential_check_token(const char *token, const char *source, struct refusal *refusal);
