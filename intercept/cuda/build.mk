# CUDA_OBJECTS: the parts of the library that know no MPI.
CUDA_ABSENT := $(BUILD)/obj/intercept/cuda/absent.o
include intercept/cuda/activity/build.mk
CUDA_OBJECTS := $(call objects,intercept/loader intercept/cuda/layout) $(ACTIVITY_OBJECTS)

ifeq ($(CUDA_HOME),)
CUDA_OBJECTS += $(CUDA_ABSENT) $(BUILD)/obj/intercept/cuda/pageable.o
else
CUDA_OBJECTS += $(filter-out $(CUDA_ABSENT),$(call objects,intercept/cuda))
CUDA_OBJECTS += $(BUILD)/images/intercept/cuda/pack.o

# Machine code for every GPU family that the toolkit knows, and PTX for later ones.
NVCC_ARCHITECTURES ?= -arch=all-major

$(BUILD)/images/%.fatbin: %.cu
	@mkdir -p $(@D)
	$(NVCC) -fatbin $(NVCC_ARCHITECTURES) -Wno-deprecated-gpu-targets -I. -MMD -MP -MF $@.d $< -o $@

# NAME.cu becomes `const unsigned char NAME_image[]`.
$(BUILD)/images/%.o: $(BUILD)/images/%.fatbin intercept/cuda/image.S
	$(CC) -DIMAGE_NAME=$(*F)_image -DIMAGE_FILE='"$<"' -c intercept/cuda/image.S -o $@
endif
