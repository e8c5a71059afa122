pkg_check_modules(libzstd REQUIRED IMPORTED_TARGET libzstd)

flotilla_layer(machines USES groups_common placement raft storage HIDES PkgConfig::libzstd)
