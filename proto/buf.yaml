version: v2
lint:
  use:
    - STANDARD
  except:
    # The services are KV, Log and Admin: short names keep grpcurl lines and stubs readable.
    - SERVICE_SUFFIX
  ignore_only:
    # etcd's package name is part of its wire protocol.
    PACKAGE_DIRECTORY_MATCH: [etcd]
    PACKAGE_VERSION_SUFFIX: [etcd]
breaking:
  use:
    - FILE
