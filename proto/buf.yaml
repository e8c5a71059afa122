version: v2
lint:
  use:
    - STANDARD
  except:
    # The services are KV, Log and Admin: short names keep grpcurl lines and stubs readable.
    - SERVICE_SUFFIX
  # etcd's names are part of its wire protocol.
  ignore: [etcd]
breaking:
  use:
    - FILE
