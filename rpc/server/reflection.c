/* Server reflection, v1 and v1alpha, which differ only in name. No extensions are reported. */
#include <grpc/reflection/v1/reflection.pb-c.h>

#include "rpc/server/internal.h"
#include "rpc/wire/descriptors.h"

#define ASKS(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_##name
#define ANSWERS(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__MESSAGE_RESPONSE_##name
#define CREATE(name, arena) message_create(&grpc__reflection__v1__##name##__descriptor, arena)

typedef Grpc__Reflection__V1__ServerReflectionRequest reflection_request;
typedef Grpc__Reflection__V1__ServerReflectionResponse reflection_response;

enum { MAX_REQUEST_BYTES = 4096 };

extern const unsigned char rpc_builtin_descriptor_set[];
extern const size_t rpc_builtin_descriptor_set_size;

struct reflection {
    descriptor_files files;
};

static void answer_error(reflection_response *response, enum rpc_code code, const char *message,
                         struct arena *arena)
{
    response->message_response_case = ANSWERS(ERROR_RESPONSE);
    response->error_response = CREATE(error_response, arena);
    response->error_response->error_code = (int32_t)code;
    response->error_response->error_message = arena_string(arena, message);
}

static void answer_file(reflection_response *response, const descriptor_files *all,
                        struct slice file, struct arena *arena)
{
    if (file.size == 0) {
        answer_error(response, RPC_NOT_FOUND, "no such file or symbol", arena);
        return;
    }
    descriptor_files found = {0};
    rpc_descriptors_collect(all, file, &found);
    Grpc__Reflection__V1__FileDescriptorResponse *list = CREATE(file_descriptor_response, arena);
    list->file_descriptor_proto = ARENA_ARRAY(arena, ProtobufCBinaryData, found.count);
    VECTOR_FOREACH (each, &found) {
        list->file_descriptor_proto[list->n_file_descriptor_proto++] = slice_to_field(*each);
    }
    VECTOR_FREE(&found);
    response->message_response_case = ANSWERS(FILE_DESCRIPTOR_RESPONSE);
    response->file_descriptor_response = list;
}

static void answer_extensions(reflection_response *response, const descriptor_files *all,
                              char *type_name, struct arena *arena)
{
    if (rpc_descriptors_find_symbol(all, slice_from_text(type_name)).size == 0) {
        answer_error(response, RPC_NOT_FOUND, "no such type", arena);
        return;
    }
    response->message_response_case = ANSWERS(ALL_EXTENSION_NUMBERS_RESPONSE);
    response->all_extension_numbers_response = CREATE(extension_number_response, arena);
    response->all_extension_numbers_response->base_type_name = type_name;
}

/* A service that cannot be described is left out, since tools fail on it. */
static void answer_services(reflection_response *response, const struct rpc_server *server,
                            struct arena *arena)
{
    Grpc__Reflection__V1__ListServiceResponse *list = CREATE(list_service_response, arena);
    list->service =
        ARENA_ARRAY(arena, Grpc__Reflection__V1__ServiceResponse *, HASH_COUNT(server->services));
    for (struct service *service = server->services; service != NULL; service = service->hh.next) {
        struct slice name = slice_from_text(service->name);
        if (rpc_descriptors_find_symbol(&server->reflection->files, name).size > 0) {
            list->service[list->n_service] = CREATE(service_response, arena);
            list->service[list->n_service++]->name = service->name;
        }
    }
    response->message_response_case = ANSWERS(LIST_SERVICES_RESPONSE);
    response->list_services_response = list;
}

static void answer_request(void *context, void *message, struct slice bytes)
{
    (void)bytes;
    struct rpc_call *call = context;
    reflection_request *request = message;
    const descriptor_files *all = &call->server->reflection->files;
    struct arena arena = {0};
    reflection_response *response = CREATE(server_reflection_response, &arena);
    response->valid_host = request->host;
    response->original_request = request;

    switch (request->message_request_case) {
    case ASKS(FILE_BY_FILENAME):
        answer_file(response, all,
                    rpc_descriptors_find_file(all, slice_from_text(request->file_by_filename)),
                    &arena);
        break;
    case ASKS(FILE_CONTAINING_SYMBOL):
        answer_file(
            response, all,
            rpc_descriptors_find_symbol(all, slice_from_text(request->file_containing_symbol)),
            &arena);
        break;
    case ASKS(FILE_CONTAINING_EXTENSION):
        answer_error(response, RPC_NOT_FOUND, "no such extension", &arena);
        break;
    case ASKS(ALL_EXTENSION_NUMBERS_OF_TYPE):
        answer_extensions(response, all, request->all_extension_numbers_of_type, &arena);
        break;
    case ASKS(LIST_SERVICES):
        answer_services(response, call->server, &arena);
        break;
    default:
        answer_error(response, RPC_INVALID_ARGUMENT, "the request asks for nothing", &arena);
    }
    rpc_call_send(call, &response->base);
    arena_free(&arena);
}

static void end_stream(void *context)
{
    static const struct rpc_status closed = {RPC_UNAVAILABLE, RPC_REASON_CLOSED,
                                             "the server is shutting down; try another"};
    rpc_call_fail(context, &closed);
}

static void handle_stream(struct rpc_call *call, void *context)
{
    (void)context;
    static const struct rpc_call_events events = {
        .on_message = answer_request, .on_drain = end_stream, .on_cancel = end_stream};
    rpc_call_set_events(call, &events, call);
}

struct reflection *rpc_reflection_create(struct rpc_server *server)
{
    struct reflection *reflection = ALLOC(struct reflection);
    rpc_descriptors_add_set(&reflection->files, server->options.descriptor_set);
    rpc_descriptors_add_set(&reflection->files, slice_make(rpc_builtin_descriptor_set,
                                                           rpc_builtin_descriptor_set_size));
    struct rpc_method method = {
        .path = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
        .kind = RPC_BIDI_STREAMING,
        .request_type = &grpc__reflection__v1__server_reflection_request__descriptor,
        .handler = handle_stream,
        .safe_to_repeat = true,
        .max_request_bytes = MAX_REQUEST_BYTES,
    };
    rpc_server_add_methods(server, &method, 1);
    method.path = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";
    rpc_server_add_methods(server, &method, 1);
    return reflection;
}

void rpc_reflection_destroy(struct reflection *reflection)
{
    VECTOR_FREE(&reflection->files);
    free(reflection);
}
