/* Puts checksums right after a mutation. */
#include <endian.h>

#include "base/alloc.h"
#include "base/checksum.h"
#include "base/reader.h"
#include "groups/raft/entry.h"
#include "tests/fuzz/fuzz.h"

void fuzz_repair_trailing_crc(uint8_t *bytes, size_t size)
{
    if (size >= sizeof(uint32_t)) {
        uint32_t crc = htobe32(checksum_crc32c(slice_make(bytes, size - sizeof crc)));
        memcpy(bytes + size - sizeof crc, &crc, sizeof crc);
    }
}

/* Follows the drawing in groups/raft/run.c. */
void fuzz_repair_run(uint8_t *bytes, size_t size)
{
    struct reader reader = reader_make(slice_make(bytes, size));
    reader_take_u8(&reader);
    uint64_t count = reader_take_varint(&reader);
    struct raft_entry header = {.index = reader_take_varint(&reader)};
    header.previous_chain = reader_take_u64(&reader);
    for (; count > 0; count--, header.index++) {
        header.kind = reader_take_u8(&reader);
        header.payload_version = reader_take_varint(&reader);
        header.term += reader_take_varint(&reader);
        header.clock_ms += reader_take_varint(&reader);
        uint64_t zigzag = reader_take_varint(&reader);
        header.wall_ms += zigzag % 2 == 0 ? zigzag / 2 : ~(zigzag / 2);
        size_t crc_offset = size - reader.rest.size;
        reader_take_u32(&reader);
        struct slice body = reader_take_sized(&reader);
        if (reader.failed) {
            return;
        }
        header.body_crc = checksum_crc32c(body);
        memcpy(bytes + crc_offset, &(uint32_t){htobe32(header.body_crc)}, sizeof(uint32_t));

        struct raft_entry *entry = raft_entry_create(&header, body);
        header.previous_chain = entry->chain;
        raft_entry_release(entry);
    }
    if (!reader.failed && reader.rest.size >= sizeof(uint64_t)) {
        memcpy(bytes + size - reader.rest.size, &(uint64_t){htobe64(header.previous_chain)},
               sizeof(uint64_t));
    }
}

void fuzz_try_both_ways(struct slice input, void (*repair)(uint8_t *bytes, size_t size),
                        void (*check)(struct slice bytes))
{
    check(input);
    uint8_t *repaired = alloc_bytes(input.size);
    slice_copy_to(input, repaired);
    repair(repaired, input.size);
    check(slice_make(repaired, input.size));
    free(repaired);
}
