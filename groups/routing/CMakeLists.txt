flotilla_layer(routing USES feed host)
target_compile_definitions(routing PRIVATE FLOTILLA_VERSION="${PROJECT_VERSION}")
