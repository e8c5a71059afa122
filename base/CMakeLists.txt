pkg_check_modules(protobuf_c REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c)
pkg_check_modules(checksums REQUIRED IMPORTED_TARGET libcrypto libisal libxxhash)
flotilla_layer(base USES PkgConfig::protobuf_c HIDES PkgConfig::checksums)
