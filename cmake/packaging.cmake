# What `cmake --install` installs, and the Debian package of the same files.
include(GNUInstallDirs)
set(shared ${CMAKE_INSTALL_DATADIR}/flotilla)

install(TARGETS flotilla)
install(FILES deploy/systemd/flotilla.service DESTINATION lib/systemd/system)
install(FILES deploy/compose.yaml deploy/systemd/flotilla.yaml DESTINATION ${shared})
install(PROGRAMS deploy/make-credentials DESTINATION ${shared})
install(DIRECTORY deploy/helm deploy/monitoring DESTINATION ${shared})
install(DIRECTORY proto/flotilla/v1 DESTINATION ${shared}/proto/flotilla)

install(FILES README.md TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
# The examples are projects to build in a checkout, where they leave what they have built.
install(DIRECTORY docs TYPE DOC PATTERN examples EXCLUDE)
# RocksDB is linked statically.
install(FILES /usr/share/doc/librocksdb-dev/copyright TYPE DOC RENAME copyright.rocksdb OPTIONAL)

configure_file(cmake/install_generated.cmake.in install_generated.cmake @ONLY)
install(CODE "set(program \"$<TARGET_FILE:flotilla>\")")
install(SCRIPT ${PROJECT_BINARY_DIR}/install_generated.cmake)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Flotilla project" CACHE STRING "Who answers for the package")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "consensus server with many Raft groups in one process")
set(CPACK_PACKAGE_DESCRIPTION
    "Flotilla serves sharded key-value spaces with transactions and leases, ordered
logs, and one stream that follows any number of them. This package has the
server, its command line, and the protos of its gRPC API.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS passwd)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS openssl)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/deploy/debian/)
include(CPack)
