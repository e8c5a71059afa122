/* RocksDB's settings for the log and for the state. Only rocks_engine.c includes this. */
#pragma once

/* This one runs on the processor's instructions, where Debian's build of the default does not. */
#define BLOCK_CHECKSUM "checksum=kCRC32c;"

#define COMMON_OPTIONS                                                        \
    "max_open_files=256;max_background_jobs=3;max_bgerror_resume_count=0;"    \
    "keep_log_file_num=2;stats_dump_period_sec=0;stats_persist_period_sec=0;" \
    "max_manifest_file_size=64M;bytes_per_sync=1M;level_compaction_dynamic_level_bytes=true;"

/* The recovery mode refuses most damage, where the default silently drops all that follows it.
 * The flush is atomic because the main column numbers the writes: flushed ahead of the others, it
 * would vouch for entries that only a damaged write-ahead log had held. */
#define LOG_OPTIONS                                                            \
    COMMON_OPTIONS                                                             \
    "wal_recovery_mode=kTolerateCorruptedTailRecords;atomic_flush=true;"       \
    "max_total_wal_size=256M;write_buffer_size=32M;max_write_buffer_number=4;" \
    "compression=kNoCompression;"                                              \
    "block_based_table_factory={block_cache=8M;block_size=16K;" BLOCK_CHECKSUM \
    "cache_index_and_filter_blocks=true;pin_l0_filter_and_index_blocks_in_cache=false};"

/* Trims take no room, so no level fills up with them. Age sends them down to what they deleted. */
#define ENTRIES_OPTIONS LOG_OPTIONS "ttl=10;"

/* Records stay, and blob files keep compaction from copying them again and again. */
#define RECORDS_OPTIONS LOG_OPTIONS "enable_blob_files=true;min_blob_size=1K;"

/* Level 0 is compacted at 512 MiB, or at this many files. Most flushes are small, yet span all
 * groups: with fewer, a new node would soon rewrite the files that it has just loaded. Its
 * own stalls are out of reach, since they would hold up small writes too: see engine_ops.pace. */
#define STATE_OPTIONS_FORMAT                                                             \
    COMMON_OPTIONS                                                                       \
    "write_buffer_size=64M;max_write_buffer_number=3;memtable_whole_key_filtering=true;" \
    "memtable_prefix_bloom_size_ratio=0.02;level0_file_num_compaction_trigger=12;"       \
    "max_bytes_for_level_base=512M;compaction_readahead_size=256K;"                      \
    "level0_slowdown_writes_trigger=1000;level0_stop_writes_trigger=1000;"               \
    "soft_pending_compaction_bytes_limit=0;hard_pending_compaction_bytes_limit=0;"       \
    "compression_per_level=kNoCompression:kNoCompression:kLZ4Compression;"               \
    "block_based_table_factory={block_cache=%zu;"                                        \
    "filter_policy=bloomfilter:10:false;" BLOCK_CHECKSUM                                 \
    "cache_index_and_filter_blocks=true;pin_l0_filter_and_index_blocks_in_cache=true;"   \
    "partition_filters=true;index_type=kTwoLevelIndexSearch};"
