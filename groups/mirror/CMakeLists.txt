pkg_check_modules(libcrypto REQUIRED IMPORTED_TARGET libcrypto)

flotilla_layer(mirror USES feed HIDES PkgConfig::libcrypto)
