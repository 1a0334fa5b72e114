#include "tests/support/hdf5/usage.h"

#include "tests/programs/support/cases.h"

#include <hdf5.h>
#include <stdio.h>

struct block {
    hsize_t size[2];
    hsize_t rim;
};

static bool has(struct usage usage, unsigned traits)
{
    return (usage.traits & traits) != 0;
}

static struct block block_of(struct usage usage)
{
    bool is_small = has(usage, SMALL | COMPACT | ATTRIBUTE | POINTS);
    return (struct block){{is_small ? 8 : 100, is_small ? 8 : 1000}, has(usage, HALO) ? 2 : 0};
}

size_t usage_bytes(struct usage usage)
{
    struct block block = block_of(usage);
    return (block.size[0] + 2 * block.rim) * (block.size[1] + 2 * block.rim) * sizeof(int64_t);
}

static hid_t valid(hid_t made)
{
    CHECK(made >= 0);
    return made;
}

static hid_t open_file(struct usage usage, const char *stem, bool creates)
{
    bool is_own = has(usage, ALONE | SERIAL);
    char path[128];
    snprintf(path, sizeof path, "%s-%s-%d.h5", stem, usage.name, is_own ? world_rank : 0);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    if (!has(usage, SERIAL)) {
        H5Pset_fapl_mpio(access, is_own ? MPI_COMM_SELF : MPI_COMM_WORLD, MPI_INFO_NULL);
    }
    hid_t file = creates
                     ? H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access)
                     : H5Fopen(path, has(usage, READ_ONLY) ? H5F_ACC_RDONLY : H5F_ACC_RDWR, access);
    H5Pclose(access);
    return valid(file);
}

/* The whole array, with this rank's block selected. */
static hid_t space_in_file(struct usage usage)
{
    struct block block = block_of(usage);
    hsize_t whole[2] = {block.size[0], block.size[1]};
    hsize_t start[2] = {0, 0};
    if (!has(usage, ALONE | SERIAL | ATTRIBUTE)) {
        int axis = has(usage, BY_ROWS) ? 0 : 1;
        start[axis] = (hsize_t)world_rank * block.size[axis];
        whole[axis] *= (hsize_t)world_size;
    }
    hid_t space = H5Screate_simple(2, whole, NULL);
    if (!has(usage, POINTS)) {
        H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, block.size, NULL);
    }
    for (hsize_t i = 0; has(usage, POINTS) && i < block.size[0] * block.size[1]; i++) {
        hsize_t point[2] = {start[0] + i % block.size[0], start[1] + i / block.size[0]};
        H5Sselect_elements(space, i == 0 ? H5S_SELECT_SET : H5S_SELECT_APPEND, 1, point);
    }
    return space;
}

static hid_t space_in_memory(struct usage usage)
{
    struct block block = block_of(usage);
    hsize_t whole[2] = {block.size[0] + 2 * block.rim, block.size[1] + 2 * block.rim};
    hid_t space = H5Screate_simple(2, whole, NULL);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){block.rim, block.rim}, NULL, block.size,
                        NULL);
    return space;
}

static hid_t create_dataset(struct usage usage, hid_t file, hid_t space)
{
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_obj_track_times(creation, false);
    if (has(usage, CHUNKED | DEFLATED | CHECKSUMMED)) {
        /* They divide neither a block nor the array. */
        H5Pset_chunk(creation, 2, (hsize_t[]){64, 600});
    }
    if (has(usage, COMPACT)) {
        H5Pset_layout(creation, H5D_COMPACT);
    }
    if (has(usage, DEFLATED)) {
        H5Pset_deflate(creation, 0);
    }
    if (has(usage, CHECKSUMMED)) {
        H5Pset_fletcher32(creation);
    }
    if (has(usage, FILL_VALUE)) {
        H5Pset_fill_value(creation, H5T_NATIVE_INT64, &(int64_t){42});
    }
    hid_t type = has(usage, SWAPPED) ? H5T_STD_I64BE : H5T_NATIVE_INT64;
    hid_t dataset = H5Dcreate2(file, "array", has(usage, NARROWED) ? H5T_NATIVE_INT32 : type, space,
                               H5P_DEFAULT, creation, H5P_DEFAULT);
    H5Pclose(creation);
    return valid(dataset);
}

static herr_t transfer_dataset(struct usage usage, hid_t dataset, hid_t space, void *buffer,
                               bool writes)
{
    hid_t memory = space_in_memory(usage);
    hid_t how = H5Pcreate(H5P_DATASET_XFER);
    if (has(usage, COLLECTIVE)) {
        H5Pset_dxpl_mpio(how, H5FD_MPIO_COLLECTIVE);
    }
    if (has(usage, TRANSFORMED)) {
        H5Pset_data_transform(how, "x/2");
    }
    herr_t result = writes ? H5Dwrite(dataset, H5T_NATIVE_INT64, memory, space, how, buffer)
                           : H5Dread(dataset, H5T_NATIVE_INT64, memory, space, how, buffer);
    H5Pclose(how);
    H5Sclose(memory);
    H5Dclose(dataset);
    return result;
}

static herr_t transfer_attribute(hid_t file, hid_t space, void *buffer, bool writes)
{
    hid_t type = H5T_NATIVE_INT64;
    hid_t attribute = writes ? H5Acreate2(file, "array", type, space, H5P_DEFAULT, H5P_DEFAULT)
                             : H5Aopen(file, "array", H5P_DEFAULT);
    herr_t result = writes ? H5Awrite(attribute, type, buffer) : H5Aread(attribute, type, buffer);
    H5Aclose(attribute);
    return result;
}

static bool transfer(struct usage usage, const char *stem, void *buffer, bool writes)
{
    bool creates = writes || has(usage, UNWRITTEN);
    hid_t file = open_file(usage, stem, creates);
    hid_t space = space_in_file(usage);
    herr_t result;
    if (has(usage, ATTRIBUTE)) {
        result = transfer_attribute(file, space, buffer, writes);
    } else {
        hid_t dataset = creates ? create_dataset(usage, file, space)
                                : valid(H5Dopen2(file, "array", H5P_DEFAULT));
        result = transfer_dataset(usage, dataset, space, buffer, writes);
    }
    H5Sclose(space);
    CHECK(H5Fclose(file) >= 0);
    return result >= 0;
}

bool usage_write(struct usage usage, const char *stem, const void *buffer)
{
    return transfer(usage, stem, (void *)buffer, true);
}

bool usage_read(struct usage usage, const char *stem, void *buffer)
{
    return transfer(usage, stem, buffer, false);
}
