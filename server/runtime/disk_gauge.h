/* A thread that measures a directory's free space every second, so that no loop waits for it. */
#pragma once

#include <stdint.h>

/* Blocks for the first measurement. Borrows `directory`. */
struct disk_gauge *disk_gauge_start(const char *directory);
void disk_gauge_stop(struct disk_gauge *gauge);

/* Any thread. */
uint64_t disk_gauge_get_free_bytes(const struct disk_gauge *gauge);
