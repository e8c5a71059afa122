/* The bytes of a backup, around its blocks. Numbers are big-endian.
 *
 *   "FLOTILLA-BACKUP\n" | u32 version | blocks | zeros up to a multiple of 512 | SHA-256 of all
 * that block:  u32 size | flotilla.v1.BackupBlock | u32 CRC-32 (zlib's) of those two
 *
 * The last block is the trailer. The CRCs say where damage is, and keep it from the decoders; the
 * hash also notices blocks that are missing or out of order. The ending is that of etcd's
 * snapshots, whose clients check it. Every later release reads every version. One thread uses each
 * struct. */
#pragma once

#include "base/macros.h"
#include "base/message.h"
#include "base/sha256.h"
#include "flotilla/v1/backup.pb-c.h"
#include "groups/common/status.h"

#define BACKUP_BLOCK(name) FLOTILLA__V1__BACKUP_BLOCK__BODY_##name
#define BACKUP_MARK(name) FLOTILLA__V1__BACKUP_MARK__BACKUP_MARK_##name

enum { BACKUP_FORMAT_VERSION = 1, BACKUP_MAX_BLOCK_BYTES = 4 * MIB };

/* Zero is one that has written nothing. */
struct backup_encoder {
    struct sha256 *hashing;
    uint64_t size;
};

/* Appends the block, with what goes before the first, or after a trailer. */
void backup_encode(struct backup_encoder *encoder, const Flotilla__V1__BackupBlock *block,
                   struct buffer *bytes);
void backup_encoder_free(struct backup_encoder *encoder);

struct backup_input {
    /* Gives fewer bytes than `size` only at the end, or after an error that its owner reports. */
    size_t (*read)(struct backup_input *input, uint8_t *bytes, size_t size);
};

/* It starts with only `input` set. */
struct backup_decoder {
    struct backup_input *input;
    uint64_t size;                /* Read so far. */
    uint64_t block_start;         /* Where the last block began. */
    uint8_t sha256[SHA256_BYTES]; /* After the trailer. */
    struct sha256 *hashing;
    struct buffer bytes;
};

/* The next block, in `arena`. A trailer comes only once the rest of the file has been checked, and
 * nothing may be asked for after it. Safe on any input. Returns NULL with INVALID_ARGUMENT or
 * VERSION_UNSUPPORTED. */
const Flotilla__V1__BackupBlock *backup_decode(struct backup_decoder *decoder, struct arena *arena,
                                               struct status *status);
void backup_decoder_free(struct backup_decoder *decoder);
