/* Small files of keys, certificates and secrets. These functions block. */
#pragma once

#include "base/buffer.h"
#include "server/refusal.h"

enum { KEY_FILE_MAX_BYTES = 1024 * 1024 };

/* Appends the file's text, less any byte order mark, and a newline; or nothing if it is empty. */
bool key_file_read(const char *path, struct buffer *text, struct refusal *refusal);

/* Replaces the file with one that only its owner can read, and syncs it. After a
 * refusal or a crash the old one is still there. */
bool key_file_write(const char *path, struct slice text, struct refusal *refusal);

/* Overwrites the text, and frees it. */
void key_file_forget(struct buffer *text);
