/* Checksums and hashes. Their values are stored and sent, so they never change. */
#pragma once

#include "base/slice.h"

/* The standard CRC-32C (Castagnoli). */
uint32_t checksum_crc32c(struct slice bytes);
/* Of the bytes whose checksum is `crc`, followed by these. */
uint32_t checksum_extend_crc32c(uint32_t crc, struct slice bytes);

/* The CRC-32 of zlib, which every language has. */
uint32_t checksum_crc32(struct slice bytes);

/* XXH3, 64 bits. Pass one result as the next seed to chain them. */
uint64_t checksum_hash64(struct slice bytes, uint64_t seed);
