# The tests link over a hundred programs and start thousands of processes, so both are made cheap.
include(CheckLinkerFlag)

check_linker_flag(C -fuse-ld=mold HAVE_MOLD)
if(HAVE_MOLD AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  add_link_options(-fuse-ld=mold)
endif()

# Shared, UBSan has tables that every leak check reads. At a fixed address, the sanitizers'
# descriptions of the code need no relocation. ASan stays shared: otherwise its leak check runs after
# libuv has ended its threads, when OpenSSL can no longer free what they held.
if(FLOTILLA_SANITIZE STREQUAL "address,undefined" AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  add_link_options(-static-libubsan -no-pie)
endif()
