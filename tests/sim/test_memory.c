/* The simulated driver's memory is as unforgiving as a GPU's. */
#include "tests/sim/expect_cuda.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>

static unsigned long long attribute(CUpointer_attribute which, CUdeviceptr address)
{
    unsigned long long value = 0;
    EXPECT_CUDA(cuPointerGetAttributes(1, &which, (void *[]){&value}, address));
    return value;
}

static int status_of(pid_t child)
{
    int status;
    EXPECT_EQUAL(waitpid(child, &status, 0), child);
    return status;
}

static void expect_cpu_fault(CUdeviceptr address)
{
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(SIGSEGV, SIG_DFL);
        _exit(*(volatile char *)address);
    }
    EXPECT_EQUAL(WTERMSIG(status_of(child)), SIGSEGV);
    int ends[2];
    EXPECT(pipe(ends) == 0);
    EXPECT(write(ends[1], (void *)address, 1) < 0 && errno == EFAULT);
    char byte;
    EXPECT(process_vm_readv(getpid(), &(struct iovec){&byte, 1}, 1,
                            &(struct iovec){(void *)address, 1}, 1, 0) < 0);
}

static void kernels_reach_what_the_cpu_cannot(void)
{
    uint32_t words[100];
    CUdeviceptr address = new_device_memory(sizeof words);
    expect_cpu_fault(address);
    EXPECT_CUDA(cuMemsetD32(address, 1000, 100));
    launch_probe(load_probe("probe_add_index"), (void *)address, 100, NULL);
    EXPECT_CUDA(cuMemcpyDtoH(words, address, sizeof words));
    for (uint32_t i = 0; i < 100; i++) {
        EXPECT_EQUAL(words[i], 1000 + i);
    }
    expect_cpu_fault(address);
    EXPECT_ERROR(cuMemcpyDtoH(words, address + 1, sizeof words), INVALID_VALUE);
}

static void expect_sticky(void *words, uint32_t count, CUresult error)
{
    launch_probe(load_probe("probe_add_index"), words, count, NULL);
    EXPECT_EQUAL(cuCtxSynchronize(), error);
    EXPECT_EQUAL(cuMemAlloc(&(CUdeviceptr){0}, 8), error);
    EXPECT_CUDA(cuDevicePrimaryCtxReset(0));
    use_primary_context(0);
}

static void bad_accesses_of_kernels_are_sticky(void)
{
    uint32_t *pageable = calloc(1, sizeof *pageable);
    expect_sticky(pageable, 1, CUDA_ERROR_ILLEGAL_ADDRESS);
    free(pageable);
    expect_sticky((void *)new_device_memory(40), 11, CUDA_ERROR_ILLEGAL_ADDRESS);
    expect_sticky((char *)new_device_memory(40) + 2, 1, CUDA_ERROR_MISALIGNED_ADDRESS);
    use_primary_context(1);
    CUdeviceptr elsewhere = new_device_memory(40);
    use_primary_context(0);
    expect_sticky((void *)elsewhere, 1, CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void an_address_comes_back_as_another_kind(void)
{
    CUdeviceptr address = new_device_memory(4096);
    EXPECT_EQUAL(attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address + 9), CU_MEMORYTYPE_DEVICE);
    EXPECT_CUDA(cuMemFree(address));
    EXPECT_EQUAL(attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address), 0);
    EXPECT_ERROR(cuMemFree(address), INVALID_VALUE);
    EXPECT((CUdeviceptr)new_pinned_zeros(1024) == address);
    EXPECT_EQUAL(attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address), CU_MEMORYTYPE_HOST);

    EXPECT_CUDA(cuMemAllocManaged(&address, 8, CU_MEM_ATTACH_GLOBAL));
    EXPECT_EQUAL(attribute(CU_POINTER_ATTRIBUTE_IS_MANAGED, address), 1);
    EXPECT_CUDA(cuMemAllocAsync(&address, 8, NULL));
    EXPECT_EQUAL(attribute(CU_POINTER_ATTRIBUTE_CONTEXT, address), 0);
    EXPECT_ERROR(cuIpcGetMemHandle(&(CUipcMemHandle){0}, address), INVALID_VALUE);
}

static void no_copy_spans_two_registrations(void)
{
    static _Alignas(4096) char bytes[8192];
    CUdeviceptr address = new_device_memory(sizeof bytes);
    uint64_t before = sim_pinned_bytes();
    EXPECT_CUDA(cuMemHostRegister(bytes, 4096, 0));
    EXPECT_CUDA(cuMemHostRegister(bytes + 4096, 4096, 0));
    EXPECT_EQUAL(sim_pinned_bytes() - before, sizeof bytes);
    EXPECT_ERROR(cuMemHostRegister(bytes + 10, 10, 0), HOST_MEMORY_ALREADY_REGISTERED);
    EXPECT_ERROR(cuMemcpyHtoD(address, bytes + 4000, 200), INVALID_VALUE);
    EXPECT_CUDA(cuMemcpyHtoD(address, bytes + 4096, 200));
}

static void boxes_keep_to_their_pitch(void)
{
    char text[] = "abcdefghijklmnopqrstuvwx";
    char box[9] = "";
    CUdeviceptr address = new_device_memory(24);
    EXPECT_CUDA(cuMemcpyHtoD(address, text, 24));
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                          .srcDevice = address,
                          .srcXInBytes = 1,
                          .srcY = 1,
                          .srcPitch = 4,
                          .srcHeight = 3,
                          .dstMemoryType = CU_MEMORYTYPE_HOST,
                          .dstHost = box,
                          .dstPitch = 2,
                          .dstHeight = 2,
                          .WidthInBytes = 2,
                          .Height = 2,
                          .Depth = 2};
    EXPECT_CUDA(cuMemcpy3D(&copy));
    EXPECT_TEXT(box, "fgjkrsvw");
    copy.dstPitch = 1;
    EXPECT_ERROR(cuMemcpy3D(&copy), INVALID_VALUE);
    copy.dstPitch = (size_t)1 << 31;
    EXPECT_ERROR(cuMemcpy3D(&copy), INVALID_VALUE);
}

static void copies_span_the_mappings_of_a_reservation(void)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .requestedHandleTypes =
                                          CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    size_t size = 2 << 20;
    CUdeviceptr address;
    CUmemGenericAllocationHandle made;
    CUmemGenericAllocationHandle imported;
    int file;
    EXPECT_CUDA(cuMemAddressReserve(&address, 3 * size, 0, 0, 0));
    EXPECT_CUDA(cuMemCreate(&made, size, &properties, 0));
    EXPECT_CUDA(cuMemExportToShareableHandle(&file, made, properties.requestedHandleTypes, 0));
    EXPECT_CUDA(cuMemImportFromShareableHandle(&imported, (void *)(intptr_t)file,
                                               properties.requestedHandleTypes));
    EXPECT_CUDA(cuMemMap(address, size, 0, made, 0));
    EXPECT_CUDA(cuMemMap(address + size, size, 0, imported, 0));
    EXPECT_ERROR(cuMemcpyHtoD(address, "a", 1), INVALID_VALUE);
    CUmemAccessDesc rights = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    EXPECT_CUDA(cuMemSetAccess(address, 2 * size, &rights, 1));
    EXPECT_CUDA(cuMemcpyHtoD(address + size - 2, "across", 7));
    char text[5];
    EXPECT_CUDA(cuMemcpyDtoH(text, address, sizeof text));
    EXPECT_TEXT(text, "ross");
    EXPECT_ERROR(cuMemcpyHtoD(address + 2 * size - 2, "beyond", 7), INVALID_VALUE);
    EXPECT_EQUAL(attribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE, address + size), 3 * size);
    EXPECT_EQUAL(attribute(CU_POINTER_ATTRIBUTE_CONTEXT, address), 0);
    expect_cpu_fault(address);
    EXPECT_ERROR(cuMemAddressFree(address, 3 * size), INVALID_VALUE);
    EXPECT_CUDA(cuMemUnmap(address, 2 * size));
    EXPECT_CUDA(cuMemAddressFree(address, 3 * size));
}

/* First of all, since a child forked after cuInit cannot use the driver. */
static void another_process_maps_an_allocation(void)
{
    int ends[2];
    EXPECT(pipe(ends) == 0);
    pid_t child = fork();
    use_primary_context(0);
    CUipcMemHandle handle;
    CUdeviceptr address;
    if (child == 0) {
        close(ends[1]);
        EXPECT(read(ends[0], &handle, sizeof handle) == sizeof handle);
        EXPECT_CUDA(cuIpcOpenMemHandle(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
        EXPECT_CUDA(cuMemcpyHtoD(address, "shared", 7));
        EXPECT_CUDA(cuIpcCloseMemHandle(address));
        _exit(0);
    }
    address = new_device_memory(7);
    EXPECT_CUDA(cuIpcGetMemHandle(&handle, address));
    EXPECT(write(ends[1], &handle, sizeof handle) == sizeof handle);
    EXPECT_EQUAL(status_of(child), 0);
    char text[7];
    EXPECT_CUDA(cuMemcpyDtoH(text, address, sizeof text));
    EXPECT_TEXT(text, "shared");
    EXPECT_ERROR(cuIpcOpenMemHandle(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
                 INVALID_CONTEXT);
}

int main(void)
{
    another_process_maps_an_allocation();
    kernels_reach_what_the_cpu_cannot();
    bad_accesses_of_kernels_are_sticky();
    an_address_comes_back_as_another_kind();
    no_copy_spans_two_registrations();
    boxes_keep_to_their_pitch();
    copies_span_the_mappings_of_a_reservation();
    return 0;
}
