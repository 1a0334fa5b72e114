# Finds the compilers, the MPIs and the libraries. Every value can be given on make's command line.
CFLAGS ?= -O2 -g
PYTHON ?= python3

hash := \#
has_header = $(shell echo '$(hash)include <$2>' | $1 $(CPPFLAGS) -E -x c - >/dev/null 2>&1 && echo yes)

# These goals need no compiler and no MPI.
IS_BUILDING := $(filter-out clean uninstall dist,$(or $(MAKECMDGOALS),all))

include scripts/mpi.mk

# An empty CUDA_HOME builds a host-only tracer. The nvcc on the path may be a link or a script
# outside its toolkit, so a toolkit counts only if it has the driver's header. Conda's lies in
# targets/ under the environment.
nvcc_homes := $(patsubst %/bin/nvcc,%,$(realpath $(shell command -v nvcc)))
nvcc_homes += $(wildcard $(nvcc_homes:%=%/targets/*))
CUDA_HOME ?= $(firstword $(foreach home,$(nvcc_homes) /usr/local/cuda /opt/cuda, \
    $(and $(wildcard $(home)/bin/nvcc),$(wildcard $(home)/include/cuda.h),$(home))))
CUDA_HOME := $(CUDA_HOME)
# Through a link, nvcc would not find its own profile.
NVCC := $(if $(CUDA_HOME),$(or $(realpath $(CUDA_HOME)/bin/nvcc),$(CUDA_HOME)/bin/nvcc))
# Naming /usr/include again would break the order of the compiler's own folders.
CUDA_INCLUDES := $(if $(filter-out /usr,$(CUDA_HOME)),-isystem $(CUDA_HOME)/include)
CUDA_INCLUDES += $(addprefix -isystem ,$(wildcard $(CUDA_HOME:%=%/extras/CUPTI/include)))
HAS_NVTX := $(and $(CUDA_HOME),$(call has_header,$(CC) $(CUDA_INCLUDES),nvtx3/nvToolsExt.h))
HAS_CUPTI := $(and $(HAS_NVTX),$(call has_header,$(CC) $(CUDA_INCLUDES),cupti_activity.h))
ifneq ($(CUDA_HOME),)
CUDA_LIBRARIES := $(firstword $(wildcard $(CUDA_HOME)/lib64) $(CUDA_HOME)/lib)
# For programs, not the layer. Either library only supplies names: a run takes whichever
# libcuda.so.1 the loader finds.
DRIVER_LIBRARY := $(firstword $(wildcard $(CUDA_LIBRARIES)/stubs/libcuda.so) $(BUILD)/sim/libcuda.so)
DRIVER_LIBS := -L$(dir $(DRIVER_LIBRARY)) -lcuda
endif

# Debian and Ubuntu rename OTF2's library; a build from source does not.
has_library = $(filter /%,$(shell $(CC) $(LDFLAGS) -print-file-name=lib$1.so 2>/dev/null))
OTF2_LIBS ?= $(if $(call has_library,open-trace-format2),-lopen-trace-format2,-lotf2)
OTF2_LIBS := $(OTF2_LIBS)

# A release must still build when a later compiler finds something new to warn of.
WERROR ?= $(if $(wildcard .git),-Werror)
WARNINGS := -Wall -Wextra $(WERROR) -Wshadow -Wstrict-prototypes -Wmissing-prototypes
# -fexceptions: a C++ error handler may throw through the layer, whose cleanups must then run.
PROJECT_FLAGS := -std=c11 -D_GNU_SOURCE -I. -I$(BUILD)/generated $(CUDA_INCLUDES) $(WARNINGS) \
    -fPIC -fvisibility=hidden -fexceptions -pthread
# Otherwise a host call's time changes by a quarter with where its functions happen to lie.
PROJECT_FLAGS += -falign-functions=64

if_accepted = $(shell $(CC) -Werror $1 -E -x c /dev/null >/dev/null 2>&1 && echo $1)
# GCC clears each call's arguments with `rep stos`, which is slow to start.
CLEARING_FLAG := -mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign
CLEARING_FLAG := $(call if_accepted,$(CLEARING_FLAG))
# It also merges the loads of fields that have just been stored one by one, which stalls them.
NARROW_LOADS := $(call if_accepted,-fno-tree-vectorize -fno-expensive-optimizations -fno-store-merging)

ifneq ($(IS_BUILDING),)
missing = $(error $1 was not found. Install $2, or run scripts/setup.sh)
require_header = $(if $(call has_header,$(CC),$1),,$(call missing,$1,$2))
$(if $(shell command -v $(firstword $(CC))),,$(call missing,The compiler $(CC),gcc))
$(if $(shell command -v $(PYTHON)),,$(call missing,$(PYTHON),Python 3))
$(if $(MPIS),,$(error No MPI was found. Name its compiler with MPICC=, install libmpich-dev or \
    libopenmpi-dev, or run scripts/setup.sh))
$(call require_header,otf2/OTF2_GeneralDefinitions.h,libopen-trace-format2-dev)
$(if $(shell echo OTF2_VERSION_MAJOR | $(CC) $(CPPFLAGS) -include otf2/OTF2_GeneralDefinitions.h \
    -E -P -x c - | tail -n 1 | grep -x '[12]'),$(error OTF2 is too old. Install version 3 or later))
$(call require_header,elfutils/libdwfl.h,libdw-dev)
$(if $(CUDA_HOME),$(if $(wildcard $(NVCC)),,$(error CUDA_HOME is $(CUDA_HOME), which has no \
    bin/nvcc. Name a CUDA toolkit, or give CUDA_HOME= for a host-only tracer)))
$(if $(NEEDS_CUDA),$(if $(CUDA_HOME),,$(error No CUDA toolkit was found. Name one with CUDA_HOME)))
endif
