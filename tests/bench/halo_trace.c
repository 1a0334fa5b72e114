/* Writes the trace of a job with more ranks than one machine can run. In each step every rank of a
 * ring exchanges halos with both neighbours, and then all reduce. The work before that is uneven.
 * Usage: halo_trace FOLDER RANKS EVENTS */
#include <otf2/otf2.h>
#include <stdio.h>
#include <stdlib.h>

#define EVENTS_PER_STEP 22
#define STEP_NS 100000
#define HALO_BYTES 8192

enum region {
    IRECV,
    ISEND,
    WAITALL,
    ALLREDUCE,
    SOLVE,
    REGION_COUNT
};

enum attribute {
    CALL_SITE,
    BYTES
};

/* The regions' names come first. */
enum text {
    TEXT_SITE = REGION_COUNT,
    TEXT_BYTES,
    TEXT_FILE,
    TEXT_NAME,
    TEXT_COUNT
};

static const char *const texts[TEXT_COUNT] = {"MPI_Irecv",     "MPI_Isend", "MPI_Waitall",
                                              "MPI_Allreduce", "solve",     "call_site",
                                              "bytes",         "halo.c",    "made up"};

static uint32_t ranks;
static OTF2_AttributeList *attributes;

static OTF2_FlushType flush_always(void *data, OTF2_FileType type, OTF2_LocationRef location,
                                   void *caller, bool is_final)
{
    (void)data, (void)type, (void)location, (void)caller, (void)is_final;
    return OTF2_FLUSH;
}

static void enter(OTF2_EvtWriter *writer, uint64_t time, enum region region)
{
    OTF2_AttributeList_AddCallingContextRef(attributes, CALL_SITE, region);
    OTF2_AttributeList_AddUint64(attributes, BYTES, HALO_BYTES);
    OTF2_EvtWriter_Enter(writer, attributes, time, region);
}

static void write_step(OTF2_EvtWriter *writer, uint32_t rank, uint64_t step)
{
    const uint32_t peers[] = {(rank + ranks - 1) % ranks, (rank + 1) % ranks};
    uint64_t start = step * STEP_NS;
    uint64_t time = start + ((uint64_t)rank * 7919 + step * 104729) % 50000;
    uint64_t request = 4 * step;
    for (uint32_t side = 0; side < 2; side++) {
        enter(writer, time, IRECV);
        OTF2_EvtWriter_MpiIrecvRequest(writer, NULL, time, request + side);
        OTF2_EvtWriter_Leave(writer, NULL, time += 200, IRECV);
        enter(writer, time, ISEND);
        OTF2_EvtWriter_MpiIsend(writer, NULL, time, peers[side], 0, side, HALO_BYTES,
                                request + 2 + side);
        OTF2_EvtWriter_Leave(writer, NULL, time += 300, ISEND);
    }
    enter(writer, time, WAITALL);
    time = start + 55000 + rank % 1000;
    for (uint32_t side = 0; side < 2; side++) {
        OTF2_EvtWriter_MpiIrecv(writer, NULL, time, peers[side], 0, !side, HALO_BYTES,
                                request + side);
        OTF2_EvtWriter_MpiIsendComplete(writer, NULL, time, request + 2 + side);
    }
    OTF2_EvtWriter_Leave(writer, NULL, time, WAITALL);
    enter(writer, time += (rank + step) * 31 % 30000, ALLREDUCE);
    OTF2_EvtWriter_MpiCollectiveBegin(writer, NULL, time);
    time = start + 95000 + rank % 1000;
    OTF2_EvtWriter_MpiCollectiveEnd(writer, NULL, time, OTF2_COLLECTIVE_OP_ALLREDUCE, 0,
                                    OTF2_UNDEFINED_UINT32, 8, 8);
    OTF2_EvtWriter_Leave(writer, NULL, time, ALLREDUCE);
}

static void define_code(OTF2_GlobalDefWriter *writer)
{
    for (enum text text = 0; text < TEXT_COUNT; text++) {
        OTF2_GlobalDefWriter_WriteString(writer, text, texts[text]);
    }
    OTF2_GlobalDefWriter_WriteAttribute(writer, CALL_SITE, TEXT_SITE, TEXT_SITE,
                                        OTF2_TYPE_CALLING_CONTEXT);
    OTF2_GlobalDefWriter_WriteAttribute(writer, BYTES, TEXT_BYTES, TEXT_BYTES, OTF2_TYPE_UINT64);
    for (enum region region = 0; region < REGION_COUNT; region++) {
        OTF2_GlobalDefWriter_WriteRegion(
            writer, region, region, region, region, OTF2_REGION_ROLE_FUNCTION,
            region == SOLVE ? OTF2_PARADIGM_SAMPLING : OTF2_PARADIGM_MPI, OTF2_REGION_FLAG_NONE,
            TEXT_FILE, 0, 0);
    }
    for (enum region call = 0; call < SOLVE; call++) {
        OTF2_GlobalDefWriter_WriteSourceCodeLocation(writer, call, TEXT_FILE, 10 + call);
        OTF2_GlobalDefWriter_WriteCallingContext(writer, call, SOLVE, call,
                                                 OTF2_UNDEFINED_CALLING_CONTEXT);
    }
}

static void define_ranks(OTF2_GlobalDefWriter *writer, uint64_t events)
{
    uint64_t *members = calloc(ranks, sizeof *members);
    if (members == NULL) {
        abort();
    }
    OTF2_GlobalDefWriter_WriteSystemTreeNode(writer, 0, TEXT_NAME, TEXT_NAME,
                                             OTF2_UNDEFINED_SYSTEM_TREE_NODE);
    for (uint32_t rank = 0; rank < ranks; rank++) {
        members[rank] = rank;
        OTF2_GlobalDefWriter_WriteLocationGroup(writer, rank, TEXT_NAME,
                                                OTF2_LOCATION_GROUP_TYPE_PROCESS, 0,
                                                OTF2_UNDEFINED_LOCATION_GROUP);
        OTF2_GlobalDefWriter_WriteLocation(writer, rank, TEXT_NAME, OTF2_LOCATION_TYPE_CPU_THREAD,
                                           events, rank);
    }
    OTF2_GlobalDefWriter_WriteGroup(writer, 0, TEXT_NAME, OTF2_GROUP_TYPE_COMM_LOCATIONS,
                                    OTF2_PARADIGM_MPI, OTF2_GROUP_FLAG_NONE, ranks, members);
    OTF2_GlobalDefWriter_WriteGroup(writer, 1, TEXT_NAME, OTF2_GROUP_TYPE_COMM_GROUP,
                                    OTF2_PARADIGM_MPI, OTF2_GROUP_FLAG_NONE, ranks, members);
    OTF2_GlobalDefWriter_WriteComm(writer, 0, TEXT_NAME, 1, OTF2_UNDEFINED_COMM,
                                   OTF2_COMM_FLAG_NONE);
    free(members);
}

int main(int argc, char **argv)
{
    static const OTF2_FlushCallbacks flushing = {.otf2_pre_flush = flush_always};
    ranks = argc == 4 ? (uint32_t)strtoul(argv[2], NULL, 10) : 0;
    if (ranks == 0) {
        fputs("usage: halo_trace FOLDER RANKS EVENTS\n", stderr);
        return 2;
    }
    uint64_t steps = (strtoull(argv[3], NULL, 10) / ranks + EVENTS_PER_STEP - 1) / EVENTS_PER_STEP;
    OTF2_Archive *archive = OTF2_Archive_Open(
        argv[1], "traces", OTF2_FILEMODE_WRITE, OTF2_CHUNK_SIZE_MIN,
        OTF2_CHUNK_SIZE_MIN + (uint64_t)10 * ranks, OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
    OTF2_Archive_SetFlushCallbacks(archive, &flushing, NULL);
    if (OTF2_Archive_SetSerialCollectiveCallbacks(archive) != OTF2_SUCCESS) {
        return 1;
    }
    OTF2_Archive_SetProperty(archive, "MPIFERRY::VERSION", texts[TEXT_NAME], false);
    OTF2_Archive_OpenEvtFiles(archive);
    OTF2_Archive_OpenDefFiles(archive);
    attributes = OTF2_AttributeList_New();
    for (uint32_t rank = 0; rank < ranks; rank++) {
        OTF2_EvtWriter *writer = OTF2_Archive_GetEvtWriter(archive, rank);
        for (uint64_t step = 0; step < steps; step++) {
            write_step(writer, rank, step);
        }
        OTF2_Archive_CloseEvtWriter(archive, writer);
        OTF2_Archive_CloseDefWriter(archive, OTF2_Archive_GetDefWriter(archive, rank));
    }
    OTF2_AttributeList_Delete(attributes);
    OTF2_GlobalDefWriter *writer = OTF2_Archive_GetGlobalDefWriter(archive);
    OTF2_GlobalDefWriter_WriteClockProperties(writer, 1000000000, 0, steps * STEP_NS,
                                              OTF2_UNDEFINED_TIMESTAMP);
    define_code(writer);
    define_ranks(writer, steps * EVENTS_PER_STEP);
    return OTF2_Archive_Close(archive) != OTF2_SUCCESS;
}
