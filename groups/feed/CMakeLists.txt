pkg_check_modules(libcrypto REQUIRED IMPORTED_TARGET libcrypto)
pkg_check_modules(libzstd REQUIRED IMPORTED_TARGET libzstd)

flotilla_layer(feed USES groups_common HIDES PkgConfig::libcrypto PkgConfig::libzstd)
