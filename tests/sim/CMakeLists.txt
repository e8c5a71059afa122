# The simulator: a library, the program that runs seeds, and the scripted tests in scripts/.
pkg_check_modules(sim_libcrypto REQUIRED IMPORTED_TARGET libcrypto)
file(GLOB sources CONFIGURE_DEPENDS *.c world/*.c checks/*.c load/*.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(simulator OBJECT ${sources})
target_link_libraries(simulator PUBLIC routing mirror test_support PkgConfig::sim_libcrypto)
foreach(overheard peer_witness_hear
                  raft_create raft_restore_entry raft_destroy raft_propose raft_read_under_lease
                  raft_drain replica_drain removal_begin host_set_group host_remove_group
                  host_remove_unlisted_groups reshape_call_submit applier_apply kv_keys_write
                  kv_keys_remove applier_write_down state_worker_seal state_worker_write_down
                  directory_apply quarantine_begin source_create host_call_soon)
  target_link_options(simulator PUBLIC -Wl,--wrap=${overheard})
endforeach()

add_executable(flotilla_sim main.c)
target_link_libraries(flotilla_sim simulator)
set_target_properties(flotilla_sim PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

file(GLOB scripts CONFIGURE_DEPENDS scripts/*_test.c)
add_library(script_support OBJECT scripts/script.c scripts/shards.c scripts/snapshot_support.c)
target_link_libraries(script_support PUBLIC simulator PkgConfig::cmocka)
add_custom_target(sim_tests)
foreach(script ${scripts})
  get_filename_component(name ${script} NAME_WE)
  add_executable(sim_${name} ${script})
  target_link_libraries(sim_${name} script_support simulator)
  add_dependencies(sim_tests sim_${name})
  add_test(NAME sim_${name} COMMAND sim_${name})
endforeach()
# The longest start first, also in a build where ctest has not yet timed them.
set_tests_properties(sim_neighbours_test sim_snapshot_test PROPERTIES COST 100)
