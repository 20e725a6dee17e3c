// A fake of NVIDIA's driver. Its streams run as late as they may, except that copies are now and then run as
// early as they may, so that a missing wait gives a wrong result.

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>

#include "emulator.h"

using namespace emulator;

namespace {

enum { OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_CONTEXT = 201, NOT_FOUND = 500, NOT_READY = 600, LAUNCH_FAILED = 719 };
const size_t page_bytes = 2 << 20, driver_bytes = 300 << 20;

struct Stream {
    std::deque<std::function<void()>> work;
    size_t done = 0;

    size_t end() const { return done + work.size(); }
    void run_to(size_t point) {
        for (; done < point; done++) {
            auto next = std::move(work.front());
            work.pop_front();
            next();
        }
    }
};

struct Event {
    Stream* stream = nullptr;
    size_t point = 0;

    void complete() const {
        if (stream) stream->run_to(point);
    }
};

struct Pinned {
    size_t bytes;
    Address address;
};

struct Context {
    std::string ptx;
    std::deque<Stream> streams;
    std::deque<Event> events;
    std::map<Address, size_t> allocations;
    std::map<char*, Pinned> pinned;
    size_t used = driver_bytes;

    void finish() {
        for (Stream& stream : streams) stream.run_to(stream.end());
    }
    bool is_pinned(const void* p) {
        auto next = pinned.upper_bound((char*)p);
        return next != pinned.begin() && (char*)p < (--next)->first + next->second.bytes;
    }
};

thread_local Context* current;

size_t card_bytes() { return setting("card bytes", 2l << 30); }

void* map_pages(size_t bytes, int protection) { return mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0); }

void unmap_span(Address start, size_t bytes) {
    munmap(resolve(start, bytes), bytes);
    withdraw(start);
}

bool take(size_t bytes) {
    if (current->used + bytes > card_bytes()) return false;
    current->used += bytes;
    return expect(current->used <= size_t(setting("cap bytes", 1l << 40)), "the cap on the card's memory is exceeded");
}

// Reads a number that follows some text in a kernel's declaration.
unsigned declared(const std::string& name, const std::string& before) {
    static std::map<std::string, unsigned> known;
    if (unsigned number = known[name + before]) return number;
    size_t entry = current->ptx.find(".entry " + name + "(");
    return entry == std::string::npos ? 0 : known[name + before] = atoi(&current->ptx[current->ptx.find(before, entry) + before.size()]);
}

}

// Calls that give something back never fail here, so that every leak is the caller's.
#define IN_CONTEXT \
    if (!expect(current, "no context is current on this thread")) return INVALID_CONTEXT
#define FALLIBLE \
    IN_CONTEXT; \
    if (must_fail()) return LAUNCH_FAILED
#define REQUIRE(condition) \
    if (!expect(condition, #condition)) return INVALID_VALUE

extern "C" {

int cuGetErrorName(int error, const char** name) {
    *name = error == NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : error == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_LAUNCH_FAILED";
    return OK;
}

int cuGetErrorString(int, const char** text) { return *text = "the fake driver failed", OK; }

int cuInit(unsigned flags) {
    REQUIRE(flags == 0);
    return must_fail() || !setting("cards", 1) ? NO_DEVICE : OK;
}

int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, must_fail() ? NO_DEVICE : OK; }

int cuDeviceGetName(char* name, int bytes, int) { return strncpy(name, "Fake card", bytes), must_fail() ? NO_DEVICE : OK; }

int cuDeviceGetAttribute(int* value, int attribute, int) {
    REQUIRE(attribute == 75 || attribute == 76 || attribute == 102);
    *value = attribute == 75 ? setting("major", 8) : attribute == 76 ? 2 : setting("virtual memory", 1);
    return must_fail() ? NO_DEVICE : OK;
}

int cuCtxCreate_v2(Context** context, unsigned, int) {
    if (must_fail()) return OUT_OF_MEMORY;
    *context = current = new Context;
    return live++, OK;
}

int cuCtxSetCurrent(Context* context) { return current = context, OK; }

int cuCtxSynchronize() {
    IN_CONTEXT;
    return current->finish(), OK;
}

int cuCtxDestroy_v2(Context* context) {
    expect(context->pinned.empty(), "host memory is still pinned");
    for (auto [start, bytes] : context->allocations) unmap_span(start, bytes);
    delete context;
    current = nullptr;
    return live--, OK;
}

int cuModuleLoadData(void** module, const char* ptx) {
    FALLIBLE;
    current->ptx = ptx;
    return *module = &current->ptx, OK;
}

// The kernel that runs is the shaders', and must be declared as the PTX's is.
int cuModuleGetFunction(const Entry** function, void* module, const char* name) {
    FALLIBLE;
    REQUIRE(module == &current->ptx);
    if (!(*function = find_kernel(name))) return NOT_FOUND;
    REQUIRE(declared(name, "_param_0[") == (*function)->arg_bytes);
    REQUIRE(declared(name, ".maxntid ") == (*function)->lanes);
    return OK;
}

int cuStreamCreate(Stream** stream, unsigned flags) {
    FALLIBLE;
    REQUIRE(flags == 1);
    return *stream = &current->streams.emplace_back(), OK;
}

int cuStreamSynchronize(Stream* stream) {
    stream->run_to(stream->end());
    FALLIBLE;
    return OK;
}

int cuStreamWaitEvent(Stream* stream, Event* event, unsigned flags) {
    FALLIBLE;
    REQUIRE(flags == 0);
    stream->work.push_back([recorded = *event] { recorded.complete(); });
    return OK;
}

int cuEventCreate(Event** event, unsigned) {
    FALLIBLE;
    return *event = &current->events.emplace_back(), OK;
}

int cuEventRecord(Event* event, Stream* stream) {
    FALLIBLE;
    return *event = {stream, stream->end()}, OK;
}

int cuEventQuery(Event* event) {
    FALLIBLE;
    if (toss() && toss()) event->complete();
    return !event->stream || event->stream->done >= event->point ? OK : NOT_READY;
}

int cuEventSynchronize(Event* event) {
    FALLIBLE;
    return event->complete(), OK;
}

int cuLaunchKernel(const Entry* kernel, unsigned groups, unsigned items, unsigned depth, unsigned lanes, unsigned lanes_y, unsigned lanes_z,
                   unsigned shared_bytes, Stream* stream, uint8_t** args, void** extra) {
    FALLIBLE;
    REQUIRE(groups >= 1 && groups < 1u << 31 && items >= 1 && items <= 65535 && depth == 1);
    REQUIRE(lanes == kernel->lanes && lanes_y == 1 && lanes_z == 1 && shared_bytes == 0 && stream && !extra);
    REQUIRE(kernel->arg_bytes <= 4096 && kernel->shared_bytes <= 48 << 10);
    std::vector<uint8_t> copy(args[0], args[0] + kernel->arg_bytes);
    stream->work.push_back([=] { run(*kernel, groups, items, copy, [](Address) { return true; }); });
    return OK;
}

int cuMemGetInfo_v2(size_t* free, size_t* total) {
    FALLIBLE;
    *total = card_bytes();
    return *free = *total - current->used, OK;
}

int cuMemAlloc_v2(Address* address, size_t bytes) {
    FALLIBLE;
    REQUIRE(bytes > 0);
    if (!take(bytes)) return OUT_OF_MEMORY;
    void* host = map_pages(bytes, PROT_READ | PROT_WRITE);
    memset(host, 0xff, std::min<size_t>(bytes, 64 << 10));
    current->allocations[*address = expose(host, bytes)] = bytes;
    return OK;
}

int cuMemFree_v2(Address address) {
    IN_CONTEXT;
    REQUIRE(current->allocations.count(address));
    unmap_span(address, current->allocations[address]);
    current->used -= current->allocations[address];
    return current->allocations.erase(address), OK;
}

int cuMemsetD8Async(Address address, unsigned char value, size_t bytes, Stream* stream) {
    FALLIBLE;
    stream->work.push_back([=] {
        if (void* host = resolve(address, bytes)) memset(host, value, bytes);
    });
    return OK;
}

int cuMemcpyHtoDAsync_v2(Address to, const uint8_t* from, size_t bytes, Stream* stream) {
    FALLIBLE;
    // Only pinned memory is read after the call has returned.
    Context* context = current;
    auto staged = context->is_pinned(from) ? nullptr : std::make_shared<std::vector<uint8_t>>(from, from + bytes);
    stream->work.push_back([=] {
        if (!staged && !expect(context->is_pinned(from), "host memory was freed before it was copied")) return;
        if (void* host = resolve(to, bytes)) memcpy(host, staged ? staged->data() : from, bytes);
    });
    if (toss()) stream->run_to(stream->end());
    return OK;
}

int cuMemHostRegister_v2(char* host, size_t bytes, unsigned flags) {
    FALLIBLE;
    REQUIRE(flags == 2 && !current->is_pinned(host));
    return current->pinned[host] = {bytes, expose(host, bytes)}, OK;
}

int cuMemHostGetDevicePointer_v2(Address* address, char* host, unsigned flags) {
    FALLIBLE;
    REQUIRE(flags == 0 && current->pinned.count(host));
    return *address = current->pinned[host].address, OK;
}

int cuMemHostUnregister(char* host) {
    IN_CONTEXT;
    REQUIRE(current->pinned.count(host));
    withdraw(current->pinned[host].address);
    return current->pinned.erase(host), OK;
}

// Virtual memory outlives its context.

int cuMemAddressReserve(Address* address, size_t bytes, size_t, Address, unsigned long flags) {
    FALLIBLE;
    REQUIRE(bytes % page_bytes == 0 && flags == 0);
    return *address = expose(map_pages(bytes, PROT_NONE), bytes), live++, OK;
}

int cuMemAddressFree(Address address, size_t bytes) { return unmap_span(address, bytes), live--, OK; }

int cuMemCreate(size_t* handle, size_t bytes, const int properties[8], unsigned long flags) {
    FALLIBLE;
    const int pinned_on_first_device[8] = {1, 0, 1, 0};
    REQUIRE(bytes % page_bytes == 0 && flags == 0 && !memcmp(properties, pinned_on_first_device, sizeof pinned_on_first_device));
    if (!take(bytes)) return OUT_OF_MEMORY;
    return *handle = bytes, live++, OK;
}

int cuMemRelease(size_t) { return live--, OK; }

int cuMemMap(Address address, size_t bytes, size_t offset, size_t handle, unsigned long flags) {
    FALLIBLE;
    REQUIRE(resolve(address, bytes) && address % page_bytes == 0 && offset == 0 && handle == bytes && flags == 0);
    return live++, OK;
}

int cuMemSetAccess(Address address, size_t bytes, const int access[3], size_t count) {
    FALLIBLE;
    REQUIRE(count == 1 && access[0] == 1 && access[1] == 0 && access[2] == 3);
    return mprotect(resolve(address, bytes), bytes, PROT_READ | PROT_WRITE), OK;
}

int cuMemUnmap(Address address, size_t bytes) { return mprotect(resolve(address, bytes), bytes, PROT_NONE), live--, OK; }

}
