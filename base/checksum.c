/* CRCs from ISA-L, which uses the processor's instruction, and XXH3 from xxHash. */
#include "base/checksum.h"

#include <isa-l/crc.h>
#include <limits.h>
#include <xxhash.h>

#include "base/assert.h"

uint32_t checksum_crc32c(struct slice bytes)
{
    return checksum_extend_crc32c(0, bytes);
}

uint32_t checksum_extend_crc32c(uint32_t crc, struct slice bytes)
{
    ASSERT(bytes.size <= INT_MAX);
    return bytes.size == 0 ? crc : ~crc32_iscsi((uint8_t *)bytes.data, (int)bytes.size, ~crc);
}

uint32_t checksum_crc32(struct slice bytes)
{
    return bytes.size == 0 ? 0 : crc32_gzip_refl(0, bytes.data, bytes.size);
}

uint64_t checksum_hash64(struct slice bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}
