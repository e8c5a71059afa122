version: v2
lint:
  use:
    - STANDARD
  except:
    # The services are KV, Log and Admin: short names keep grpcurl lines and stubs readable.
    - SERVICE_SUFFIX
breaking:
  use:
    - FILE
