pkg_check_modules(libcrypto REQUIRED IMPORTED_TARGET libcrypto)
pkg_check_modules(libzstd REQUIRED IMPORTED_TARGET libzstd)

flotilla_layer(host USES machines HIDES PkgConfig::libcrypto PkgConfig::libzstd)
