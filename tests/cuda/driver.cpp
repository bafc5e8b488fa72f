// Stands in for libcuda.so.1, with one GPU. The setting ARCH is its compute capability, where 0 means no GPU,
// and DRIVER the driver's version. With SPOILED_CAPTURES, every capture fails.
#include <elf.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <map>
#include <memory>
#include <string_view>
#include <utility>

#include "runtime/cuda/abi.h"
#include "tests/cuda/gpu.h"
#include "tests/cuda/host_module.h"
#include "tests/cuda/settings.h"
#include "tests/cuda/threads.h"

using namespace ingot::emulation;

// NOLINTBEGIN(readability-identifier-naming): <cuda.h> names these.
struct CUctx_st {
  int users = 0;
};
struct CUmod_st {
  std::map<std::string, HostKernel>* kernels;
  /// The cubin or the PTX.
  std::string code;
};
struct CUevent_st {
  CUstream stream = nullptr;
  bool isTimed = false;
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
};
struct CUgraph_st {
  Work work;
};
struct CUgraphExec_st {
  Work work;
};
// NOLINTEND(readability-identifier-naming)

namespace {

CUctx_st primaryContext;
bool isStarted = false;
thread_local int captures = 0;
thread_local CUstreamCaptureMode captureMode = CU_STREAM_CAPTURE_MODE_GLOBAL;
/// The host's blocks that kernels can reach, with their sizes.
std::map<const char*, size_t, std::greater<>> mappedBlocks;

int number(const char* name, const char* otherwise) {
  return static_cast<int>(std::strtol(setting(name, otherwise).c_str(), nullptr, 10));
}
int capability() { return number("ARCH", "90"); }
void* pointerOf(CUdeviceptr address) { return reinterpret_cast<void*>(address); }
void requireNoCapture() {
  require(captures == 0 || captureMode == CU_STREAM_CAPTURE_MODE_RELAXED,
          "a capture forbids allocating, freeing and waiting");
}

bool isMapped(const void* pointer) {
  const auto block = mappedBlocks.lower_bound(static_cast<const char*>(pointer));
  return block != mappedBlocks.end() && pointer < block->first + block->second;
}

void requireDevice(CUdevice device) {
  require(isStarted && device == 0, "cuInit must come first, and there is one device");
}

/// Nothing if this GPU cannot run it.
std::string codeAt(const char* image) {
  if (std::strncmp(image, ELFMAG, SELFMAG) != 0) {
    const char* target = std::strstr(image, ".target sm_");
    require(target != nullptr, "a module must be a cubin or PTX");
    return std::strtol(target + std::strlen(".target sm_"), nullptr, 10) <= capability() ? image : "";
  }
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  require(header.e_machine == EM_CUDA, "a cubin must be for CUDA");
  const auto architecture = static_cast<int>((header.e_flags >> 8U) & 0xffU);
  return architecture / 10 == capability() / 10 && architecture <= capability()
             ? std::string(image, header.e_shoff)
             : "";
}

}  // namespace

CUresult cuInit(unsigned flags) {
  const Call call(false);
  require(flags == 0, "cuInit takes no flags");
  isStarted = capability() != 0;
  return isStarted ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  switch (error) {
    case CUDA_ERROR_NO_DEVICE: *text = "no CUDA-capable device is detected"; break;
    case CUDA_ERROR_OUT_OF_MEMORY: *text = "out of memory"; break;
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
      *text = "no kernel image is available for execution on the device";
      break;
    default: *text = "an emulated error";
  }
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = number("DRIVER", "13000");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  requireDevice(*device = ordinal);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  requireDevice(device);
  const bool isMajor = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
  require(isMajor || attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
          "this attribute is not emulated");
  *value = isMajor ? capability() / 10 : capability() % 10;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  const Call call(false);
  requireDevice(device);
  ++primaryContext.users;
  *context = &primaryContext;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  const Call call(false);
  requireDevice(device);
  require(primaryContext.users-- > 0, "the context was released too often");
  require(primaryContext.users > 0 || emulatedCount("blocks") == 0, "memory has leaked");
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  if (contextDepth() == 0) return CUDA_ERROR_INVALID_CONTEXT;
  *device = 0;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  const Call call(false);
  require(context == &primaryContext && context->users > 0, "the context does not exist");
  ++contextDepth();
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  const Call call;
  --contextDepth();
  *context = &primaryContext;
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const Call call;
  std::string code = codeAt(static_cast<const char*>(image));
  if (code.empty()) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  ingot::abi::cuda::Module record;
  const char* start = static_cast<const char*>(image) - sizeof record;
  std::memcpy(&record, start, sizeof record);
  require(record.magic == ingot::abi::cuda::Module::kMagic, "only an artifact's modules can be emulated");
  *module = new CUmod_st{&compileForHost(start - record.sourceBytes), std::move(code)};
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  const Call call;
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  const Call call;
  if (!module->kernels->contains(name) || module->code.find(name) == std::string::npos)
    return CUDA_ERROR_NOT_FOUND;
  *function = reinterpret_cast<CUfunction>(&module->kernels->at(name));
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  const Call call;
  require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, "this attribute is not emulated");
  // The least of any GPU from sm_80 on.
  if (value > 99 * 1024) return CUDA_ERROR_INVALID_VALUE;
  reinterpret_cast<HostKernel*>(function)->mostSharedBytes = value;
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** block, size_t bytes, unsigned flags) {
  const Call call;
  requireNoCapture();
  require(flags == CU_MEMHOSTALLOC_DEVICEMAP, "only mapped memory is emulated");
  *block = std::memset(new char[bytes], 0xff, bytes);
  mappedBlocks[static_cast<char*>(*block)] = bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* block) {
  const Call call;
  requireNoCapture();
  require(mappedBlocks.erase(static_cast<char*>(block)) == 1, "only the start of a live block may be freed");
  delete[] static_cast<char*>(block);
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  const Call call;
  requireNoCapture();
  require(bytes != 0, "a block cannot be empty");
  *address = reinterpret_cast<CUdeviceptr>(allocate(bytes));
  return *address != 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr address) {
  const Call call;
  requireNoCapture();
  release(pointerOf(address));
  return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  const Call call;
  for (const CUdeviceptr side : {to, from}) {
    const bool onDevice = isOnDevice(pointerOf(side), 1);
    require(!onDevice || isOnDevice(pointerOf(side), bytes), "a copy must lie within a block");
    require(onDevice || !streamOf(stream).isCapturing, "pageable memory cannot be copied in a capture");
  }
  count("copies");
  streamOf(stream).queued.emplace_back([=] { std::memcpy(pointerOf(to), pointerOf(from), bytes); });
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t bytes, CUstream stream) {
  const Call call;
  require(isOnDevice(pointerOf(address), bytes), "only the device's memory can be filled");
  streamOf(stream).queued.emplace_back([=] { std::memset(pointerOf(address), value, bytes); });
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned total, CUpointer_attribute* attributes, void** answers,
                                CUdeviceptr address) {
  const Call call;
  for (unsigned i = 0; i < total; ++i) {
    const bool wantsType = attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    require(wantsType || attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            "this attribute is not emulated");
    *static_cast<unsigned*>(answers[i]) =
        wantsType && isOnDevice(pointerOf(address), 1) ? CU_MEMORYTYPE_DEVICE : 0;
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  const Call call;
  require(flags == CU_STREAM_NON_BLOCKING, "only streams that ignore the default one are emulated");
  *stream = createStream();
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  const Call call;
  destroyStream(stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  const Call call;
  requireNoCapture();
  count("waits");
  synchronize(stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  const Call call;
  require(flags == 0 && !streamOf(stream).isCapturing, "a capture cannot wait for an event outside it");
  streamOf(stream).queued.emplace_back([other = event->stream] {
    if (!exists(other) || streamOf(other).isCapturing) return;
    for (const auto& work : std::exchange(streamOf(other).queued, {})) work();
  });
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  const Call call;
  *status = streamOf(stream).isCapturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, captureMode);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  const Call call;
  require(stream != nullptr && !streamOf(stream).isCapturing, "this stream cannot be captured");
  require(mode != CU_STREAM_CAPTURE_MODE_RELAXED, "this mode is not emulated");
  count(mode == CU_STREAM_CAPTURE_MODE_GLOBAL ? "global captures" : "captures");
  synchronize(stream);
  stream->isCapturing = true;
  ++captures;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const Call call;
  require(std::exchange(streamOf(stream).isCapturing, false), "the stream is not being captured");
  --captures;
  Work work = std::exchange(stream->queued, {});
  if (!setting("SPOILED_CAPTURES").empty()) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  *graph = new CUgraph_st{std::move(work)};
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  const Call call;
  require((flags & ~CU_EVENT_DISABLE_TIMING) == 0, "this flag is not emulated");
  *event = new CUevent_st{.isTimed = flags == 0};
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  const Call call;
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  const Call call;
  require(!streamOf(stream).isCapturing, "events in a capture are not emulated");
  event->stream = stream;
  if (event->isTimed) {
    event->time = std::make_shared<std::chrono::steady_clock::time_point>();
    streamOf(stream).queued.emplace_back([time = event->time] { *time = std::chrono::steady_clock::now(); });
  }
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  const Call call;
  requireNoCapture();
  count("waits");
  if (exists(event->stream) && !streamOf(event->stream).isCapturing) synchronize(event->stream);
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  const Call call;
  for (CUevent event : {start, end})
    require(event->time && event->time->time_since_epoch().count() != 0, "a timed event must have happened");
  *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  const Call call;
  require(flags == 0, "no flags are emulated");
  *executable = new CUgraphExec_st{graph->work};
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  const Call call;
  count("graphs");
  Work& queued = streamOf(stream).queued;
  queued.insert(queued.end(), executable->work.begin(), executable->work.end());
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  const Call call;
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  const Call call;
  delete executable;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned gridY, unsigned gridZ,
                        unsigned threads, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                        CUstream stream, void** parameters, void** extra) {
  const Call call;
  const HostKernel& kernel = *reinterpret_cast<HostKernel*>(function);
  require(gridY == 1 && gridZ == 1 && blockY == 1 && blockZ == 1 && extra == nullptr,
          "this launch is not emulated");
  require(blocks >= 1 && blocks <= INT32_MAX, "a grid has from 1 to 2^31 - 1 blocks");
  require(threads >= 1 && threads <= std::min(kernel.mostThreads, 1024U), "a block exceeds its launch bound");
  require(sharedBytes <= kernel.mostSharedBytes, "a kernel has more shared memory than it was allowed");
  const std::string_view letters = kernel.entry->parameters;
  std::vector<unsigned long long> arguments(letters.size());
  for (size_t i = 0; i < letters.size(); ++i) std::memcpy(&arguments[i], parameters[i], sizeof arguments[i]);
  count("kernels");
  streamOf(stream).queued.emplace_back([=] {
    for (size_t i = 0; i < letters.size(); ++i)
      require(letters[i] != 'p' || arguments[i] == 0 || isOnDevice(pointerOf(arguments[i]), 0) ||
                  isMapped(pointerOf(arguments[i])),
              "a kernel was given memory that is not the device's");
    std::ranges::fill(kernel.sharedMemory, '\xff');
    runGrid(*kernel.machine, *kernel.entry, arguments.data(), blocks, threads, sharedBytes);
  });
  return CUDA_SUCCESS;
}
