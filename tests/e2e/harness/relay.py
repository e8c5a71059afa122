"""Stands between a client and a node, so that a test can see calls and spoil their answers."""

from concurrent.futures import ThreadPoolExecutor

import grpc

from harness.ports import HOST


class Relay(grpc.GenericRpcHandler):
    """Passes every call on as bytes.

    `meddle(method, requests, replies)` returns the replies that the client gets. `requests` is a
    list of those sent so far. If it raises ConnectionError, the call ends without a reason.
    """

    def __init__(self, node, meddle, address=f"{HOST}:0"):
        self._meddle = meddle
        self._channel = node.open_channel()
        self._server = grpc.server(ThreadPoolExecutor(32), [self])
        self.address = f"{address.rpartition(':')[0]}:{self._server.add_insecure_port(address)}"

    def service(self, handler_call_details):
        path = handler_call_details.method

        def relay(incoming, context):
            requests = []

            def note_requests():
                for request in incoming:
                    requests.append(request)
                    yield request

            call = self._channel.stream_stream(path)(note_requests())
            try:
                if context.add_callback(call.cancel):
                    yield from self._meddle(path.rpartition("/")[2], requests, call)
                    context.set_trailing_metadata(call.trailing_metadata())
            except grpc.RpcError as error:
                context.set_trailing_metadata(error.trailing_metadata() or ())
                context.abort(error.code(), error.details())
            except ConnectionError as error:
                context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
            finally:
                call.cancel()

        return grpc.stream_stream_rpc_method_handler(relay)

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(None).wait()
        self._channel.close()
