pkg_check_modules(libcrypto REQUIRED IMPORTED_TARGET libcrypto)

flotilla_layer(routing USES feed host HIDES PkgConfig::libcrypto)
target_compile_definitions(routing PRIVATE FLOTILLA_VERSION="${PROJECT_VERSION}")
