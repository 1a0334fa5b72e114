#include "trace/convert/attributes.h"

#define VALUE(member, number) ((OTF2_AttributeValue){.member = (number)})

static void append(struct attributes *attributes, enum attribute name, OTF2_Type type,
                   OTF2_AttributeValue value)
{
    unsigned i = attributes->count++;
    attributes->items[i].name = name;
    attributes->items[i].type = type;
    attributes->items[i].value = value;
}

void attributes_of_site(struct attributes *attributes, struct references *references, uint32_t site)
{
    uint32_t number = reference_site(references, site);
    if (number != TRACE_NO_ID) {
        append(attributes, ATTRIBUTE_CALL_SITE, OTF2_TYPE_CALLING_CONTEXT,
               VALUE(callingContextRef, number));
    }
}

void attributes_of_envelope(struct attributes *attributes, const struct references *references,
                            uint32_t comm, uint64_t envelope)
{
    uint32_t number = reference_comm(references, comm).number;
    int32_t peer = (int32_t)low_half(envelope);
    int32_t tag = (int32_t)high_half(envelope);
    if (peer != TRACE_NOBODY) {
        append(attributes, ATTRIBUTE_PEER, OTF2_TYPE_INT32, VALUE(int32, peer));
    }
    if (tag != TRACE_NOBODY) {
        append(attributes, ATTRIBUTE_TAG, OTF2_TYPE_INT32, VALUE(int32, tag));
    }
    if (number != TRACE_NO_ID) {
        append(attributes, ATTRIBUTE_COMMUNICATOR, OTF2_TYPE_COMM, VALUE(commRef, number));
    }
}

void attributes_of_entry(struct attributes *attributes, struct references *references,
                         const struct call_shape *call)
{
    uint8_t kind = (uint8_t)(call->what >> WHAT_KIND_SHIFT);
    uint8_t device = (uint8_t)(call->what >> WHAT_DEVICE_SHIFT);
    attributes_of_site(attributes, references, low_half(call->place));
    if (kind != MEMORY_NONE && kind < MEMORY_KIND_COUNT) {
        append(attributes, ATTRIBUTE_MEMORY_KIND, OTF2_TYPE_STRING,
               VALUE(stringRef, references->kinds[kind]));
    }
    if (device <= INT8_MAX) {
        append(attributes, ATTRIBUTE_DEVICE, OTF2_TYPE_INT32, VALUE(int32, device));
    }
    if (call->bytes != 0) {
        append(attributes, ATTRIBUTE_BYTES, OTF2_TYPE_UINT64, VALUE(uint64, call->bytes));
    }
    attributes_of_envelope(attributes, references, high_half(call->place), call->envelope);
}

void attributes_of_return(struct attributes *attributes, const struct references *references,
                          const struct call_shape *call)
{
    uint8_t path = (uint8_t)(call->what >> WHAT_PATH_SHIFT);
    if (path != PATH_NONE && path < PATH_COUNT) {
        append(attributes, ATTRIBUTE_PATH, OTF2_TYPE_STRING,
               VALUE(stringRef, references->paths[path]));
    }
}
