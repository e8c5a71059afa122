flotilla_layer(routing USES backup feed host)
target_compile_definitions(routing PRIVATE FLOTILLA_VERSION="${PROJECT_VERSION}")
