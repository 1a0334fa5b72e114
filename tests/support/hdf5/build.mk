# The test program and the example that need parallel HDF5 for MPICH; they are left out without it.
# HDF5 is linked statically, so that they also run on a host that lacks it.
HDF5_INCLUDES ?= -isystem /usr/include/hdf5/mpich
HDF5_LIBS ?= -Wl,--gc-sections,-Bstatic -lhdf5_mpich -lsz -laec -lz -Wl,-Bdynamic
HAS_HDF5 := $(and $(CUDA_HOME),$(filter mpich,$(MPIS)), \
    $(call has_header,$(CC) $(MPI_INCLUDES_mpich) $(HDF5_INCLUDES),H5FDmpio.h))

ifneq ($(HAS_HDF5),)
HDF5_PROGRAMS := $(BUILD)/tests/mpich/hdf5_datasets $(BUILD)/examples/mpich/checkpoint
CHECKS += $(HDF5_PROGRAMS)
HDF5_OBJECTS := $(call objects,tests/support/hdf5,mpich)

lint-flags $(HDF5_OBJECTS) $(BUILD)/obj-mpich/examples/checkpoint.o: PROJECT_FLAGS += $(HDF5_INCLUDES)
$(BUILD)/tests/mpich/hdf5_datasets: $(HDF5_OBJECTS) $(BUILD)/obj-mpich/tests/programs/support.a
$(BUILD)/examples/mpich/checkpoint: $(BUILD)/obj-mpich/examples/checkpoint.o
$(HDF5_PROGRAMS): | $(DRIVER_LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) $^ $(HDF5_LIBS) -Wl,--as-needed,-z,lazy $(MPI_LIBS_mpich) $(DRIVER_LIBS) \
	    -ldl -lm -pthread -o $@
endif
