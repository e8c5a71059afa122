/* Keeps a directory to one process. The lock is on the directory itself, so taking it changes
 * nothing inside, and it ends with the process. */
#pragma once

#include "server/refusal.h"

/* Durably makes the directory and its parents if they are missing. Returns the descriptor that
 * holds the lock, or -1. */
int directory_lock_take(const char *path, struct refusal *refusal);
