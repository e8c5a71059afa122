# Linked statically, RocksDB reaches its many thread-local counters without a call, which saves
# about 5% of a write, and a process starts sooner. TSan's suppressions need the shared library's
# name, and the fuzzers must not count its allocations.
include(CheckLibraryExists)
set(rocksdb_needs stdc++ snappy bz2 lz4 zstd z m Threads::Threads)
set(CMAKE_REQUIRED_LIBRARIES ${rocksdb_needs})
check_library_exists(:librocksdb.a rocksdb_open "" HAVE_STATIC_ROCKSDB)
if(HAVE_STATIC_ROCKSDB AND NOT FLOTILLA_SANITIZE MATCHES "thread|fuzzer")
  # The option hands calls of rocksdb::crc32c::Extend() to rocks_engine.c.
  set(rocksdb -l:librocksdb.a ${rocksdb_needs} -Wl,--wrap=_ZN7rocksdb6crc32c6ExtendEjPKcm)
else()
  set(rocksdb rocksdb)
endif()

# The option is for rocks_load.c. It does not reach into a shared library, which costs only speed.
flotilla_layer(storage USES base HIDES proto ${rocksdb} Threads::Threads -Wl,--wrap=posix_fadvise)
