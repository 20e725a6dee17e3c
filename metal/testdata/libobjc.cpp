// A fake of the Objective-C runtime with the parts of Foundation and Metal that we use. As in the real one,
// objc_msgSend jumps to a method with its true C signature, so the compiler decides where arguments are found.
// Command buffers run as late as they may, so that a missing wait gives a wrong result.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <set>

#include "emulator.h"

using namespace emulator;

namespace {

typedef unsigned long NSUInteger;
typedef const std::string* SEL;
struct MTLSize {
    NSUInteger width, height, depth;
};
enum { NOT_ENQUEUED = 0, COMMITTED = 2, COMPLETED = 4, FAILED = 5 };

// One struct serves every class. None is ever deleted, so a message to a dead object is caught.
struct Object {
    std::string kind;
    int references = 1;

    std::string text;
    Object* other = nullptr; // An array's element, an encoder's command buffer or a command buffer's encoder.
    const Entry* kernel = nullptr;
    bool fast_math = true;
    NSUInteger language = 0;

    char* pages = nullptr;
    size_t bytes = 0;
    Address address = 0;

    int status = NOT_ENQUEUED;
    std::vector<std::function<void()>> work;
    std::set<Address> declared;
    std::map<NSUInteger, std::vector<uint8_t>> bindings;
};
typedef Object* id;

std::set<id> objects;
std::set<std::string> selectors;
std::deque<id> committed;
thread_local std::vector<std::vector<id>> pools;

id make(const std::string& kind) {
    live++;
    return *objects.insert(new Object{kind}).first;
}

bool is(id object, const std::string& kind) {
    bool fine = objects.count(object) && object->references > 0 && object->kind == kind;
    if (!fine) complain("an argument is not a live " + kind);
    return fine;
}

void release(id self) {
    if (--self->references > 0) return;
    live--;
    if (self->kind == "NSArray" && self->other) release(self->other);
    if (self->kind == "MTLComputeCommandEncoder") expect(!self->other, "an encoder was released without endEncoding");
    if (self->pages) {
        expect(msync(self->pages, self->bytes, MS_ASYNC) == 0, "pages were unmapped before their buffer was released");
        withdraw(self->address);
    }
}

id autorelease(id object) {
    if (expect(!pools.empty(), "this thread has no autorelease pool")) pools.back().push_back(object);
    return object;
}

id text_object(const std::string& kind, const std::string& text) {
    id object = autorelease(make(kind));
    object->text = text;
    return object;
}

id fail(id* error) {
    *error = text_object("NSError", "the fake driver failed");
    return nullptr;
}

id make_unless_failing(const char* kind) { return must_fail() ? nullptr : make(kind); }

// Only the low byte of a BOOL is defined.
NSUInteger boolean(bool value) { return 0xabcdef00u | value; }

void complete_oldest() {
    id buffer = committed.front();
    committed.pop_front();
    buffer->status = must_fail() ? FAILED : COMPLETED;
    for (auto& dispatch : buffer->work) {
        if (buffer->status == COMPLETED) dispatch();
    }
    buffer->work.clear();
    release(buffer);
}

id new_library(id, SEL, id source, id options, id* error) {
    if (!is(source, "NSString") || !is(options, "MTLCompileOptions") || must_fail()) return fail(error);
    expect(source->text.size() == SHADER_BYTES, "the source is not the shaders that the emulator compiled");
    expect(!options->fast_math, "fast math is on");
    expect(options->language == 196608, "the language version is not 3.0");
    return make("MTLLibrary");
}

id new_function(id, SEL, id name) {
    if (!is(name, "NSString") || !find_kernel(name->text) || must_fail()) return nullptr;
    id function = make("MTLFunction");
    function->kernel = find_kernel(name->text);
    return function;
}

id new_pipeline(id, SEL, id function, id* error) {
    if (!is(function, "MTLFunction") || must_fail()) return fail(error);
    id pipeline = make("MTLComputePipelineState");
    pipeline->kernel = function->kernel;
    return pipeline;
}

NSUInteger max_buffer_length() { return setting("max buffer length", 1l << 30); }

id wrap_pages(id, SEL, char* pages, NSUInteger bytes, NSUInteger options, void* deallocator) {
    expect(options == 0 && !deallocator, "a buffer is not shared and tracked, or has a deallocator");
    if (!expect(((size_t)pages | bytes) % getpagesize() == 0 && bytes > 0, "a buffer is not whole pages") ||
        !expect(bytes <= max_buffer_length(), "a buffer is longer than maxBufferLength") || must_fail()) return nullptr;
    id buffer = make("MTLBuffer");
    buffer->pages = pages;
    buffer->bytes = bytes;
    buffer->address = expose(pages, bytes);
    return buffer;
}

id new_command_buffer(id, SEL) {
    if (committed.size() >= 64) complete_oldest();
    return must_fail() ? nullptr : autorelease(make("MTLCommandBuffer"));
}

id new_encoder(id self, SEL) {
    expect(!self->other && self->status == NOT_ENQUEUED, "a command buffer cannot take another encoder");
    if (must_fail()) return nullptr;
    self->other = autorelease(make("MTLComputeCommandEncoder"));
    self->other->other = self;
    return self->other;
}

void set_bytes(id self, SEL, const uint8_t* bytes, NSUInteger length, NSUInteger index) {
    if (expect(length <= 4096 && index < 31, "setBytes is out of range")) self->bindings[index].assign(bytes, bytes + length);
}

void use_resource(id self, SEL, id buffer, NSUInteger usage) {
    if (is(buffer, "MTLBuffer") && expect(usage == 1 || usage == 3, "a usage is not read, or read and write")) self->declared.insert(buffer->address);
}

void dispatch(id self, SEL, MTLSize groups, MTLSize threads) {
    const Entry* kernel = self->kernel;
    if (!expect(self->other && kernel, "an encoder has ended or has no pipeline") ||
        !expect(threads.width == kernel->lanes && threads.height == 1 && threads.depth == 1, "a threadgroup has the wrong size") ||
        !expect(groups.width && groups.height && groups.depth == 1, "a grid is empty or deep")) return;
    self->other->work.push_back([=, args = self->bindings[kernel->binding], declared = self->declared] {
        run(*kernel, groups.width, groups.height, args, [&](Address start) { return declared.count(start) != 0; });
    });
}

void end_encoding(id self, SEL) {
    if (expect(self->other, "an encoder ended twice")) self->other = self->other->other = nullptr;
}

void commit(id self, SEL) {
    expect(!self->other && self->status == NOT_ENQUEUED, "a command buffer is committed twice, or while it is encoded");
    self->status = COMMITTED;
    self->references++;
    committed.push_back(self);
}

void wait_until_completed(id self, SEL) {
    expect(self->status != NOT_ENQUEUED, "waiting for a command buffer that was not committed");
    while (self->status == COMMITTED) complete_oldest();
}

NSUInteger status(id self, SEL) {
    if (self->status == COMMITTED && toss() && toss()) complete_oldest();
    return self->status;
}

#define GETTER(Result, value) (void*)+[](id self, SEL) -> Result { return value; }

const std::map<std::string, void*> methods = {
    {"* retain", GETTER(id, (self->references++, self))},
    {"* release", GETTER(void, release(self))},
    {"+NSString stringWithUTF8String:", (void*)+[](id, SEL, const char* text) { return text_object("NSString", text); }},
    {"NSString UTF8String", GETTER(const char*, self->text.c_str())},
    {"NSError localizedDescription", GETTER(id, text_object("NSString", self->text))},
    {"NSArray firstObject", GETTER(id, self->other)},
    {"+NSProcessInfo processInfo", GETTER(id, autorelease(make("NSProcessInfo")))},
    {"NSProcessInfo operatingSystemVersionString", GETTER(id, text_object("NSString", "Version 0"))},

    {"+MTLCompileOptions new", GETTER(id, make("MTLCompileOptions"))},
    {"MTLCompileOptions setFastMathEnabled:", (void*)+[](id self, SEL, signed char on) { self->fast_math = on; }},
    {"MTLCompileOptions setLanguageVersion:", (void*)+[](id self, SEL, NSUInteger version) { self->language = version; }},

    {"MTLDevice name", GETTER(id, text_object("NSString", "Fake GPU"))},
    {"MTLDevice hasUnifiedMemory", GETTER(NSUInteger, boolean(setting("unified memory", 1)))},
    {"MTLDevice argumentBuffersSupport", GETTER(NSUInteger, setting("argument buffers", 1))},
    {"MTLDevice maxBufferLength", GETTER(NSUInteger, max_buffer_length())},
    {"MTLDevice recommendedMaxWorkingSetSize", GETTER(uint64_t, setting("working set", 2l << 30))},
    {"MTLDevice maxThreadgroupMemoryLength", GETTER(NSUInteger, setting("threadgroup memory", 32 << 10))},
    {"MTLDevice newCommandQueue", GETTER(id, make_unless_failing("MTLCommandQueue"))},
    {"MTLDevice newBufferWithLength:options:", GETTER(id, make("MTLBuffer"))},
    {"MTLDevice newBufferWithBytesNoCopy:length:options:deallocator:", (void*)wrap_pages},
    {"MTLDevice newLibraryWithSource:options:error:", (void*)new_library},
    {"MTLDevice newComputePipelineStateWithFunction:error:", (void*)new_pipeline},
    {"MTLLibrary newFunctionWithName:", (void*)new_function},
    {"MTLComputePipelineState maxTotalThreadsPerThreadgroup", GETTER(NSUInteger, setting("threads", self->kernel->lanes))},
    {"MTLComputePipelineState staticThreadgroupMemoryLength", GETTER(NSUInteger, self->kernel->shared_bytes)},
    {"MTLBuffer gpuAddress", GETTER(uint64_t, self->address)},
    {"MTLBuffer respondsToSelector:", (void*)+[](id, SEL, SEL asked) { return boolean(*asked == "gpuAddress" && setting("macOS", 13) >= 13); }},

    {"MTLCommandQueue commandBuffer", (void*)new_command_buffer},
    {"MTLCommandBuffer computeCommandEncoder", (void*)new_encoder},
    {"MTLCommandBuffer commit", (void*)commit},
    {"MTLCommandBuffer waitUntilCompleted", (void*)wait_until_completed},
    {"MTLCommandBuffer status", (void*)status},
    {"MTLCommandBuffer error", GETTER(id, self->status == FAILED ? text_object("NSError", "the fake driver failed") : nullptr)},
    {"MTLComputeCommandEncoder setComputePipelineState:",
     (void*)+[](id self, SEL, id state) { self->kernel = is(state, "MTLComputePipelineState") ? state->kernel : nullptr; }},
    {"MTLComputeCommandEncoder setBytes:length:atIndex:", (void*)set_bytes},
    {"MTLComputeCommandEncoder useResource:usage:", (void*)use_resource},
    {"MTLComputeCommandEncoder dispatchThreadgroups:threadsPerThreadgroup:", (void*)dispatch},
    {"MTLComputeCommandEncoder endEncoding", (void*)end_encoding},
};

id do_nothing() { return nullptr; }

}

extern "C" {

__attribute__((visibility("hidden"))) void* find_method(id self, SEL selector) {
    if (!self) return (void*)do_nothing;
    expect(!pools.empty(), "a message was sent on a thread with no autorelease pool");
    if (!objects.count(self) || self->references <= 0) return complain(*selector + " was sent to a dead object"), (void*)do_nothing;
    for (const std::string& kind : {self->kind, std::string("*")}) {
        if (auto found = methods.find(kind + " " + *selector); found != methods.end()) return found->second;
    }
    return complain(self->kind + " does not recognize " + *selector), (void*)do_nothing;
}

#if defined(__x86_64__)
asm(R"(
    .text
    .globl objc_msgSend
    .type objc_msgSend, @function
objc_msgSend:
    push %rdi; push %rsi; push %rdx; push %rcx; push %r8; push %r9; push %rax
    call find_method
    mov %rax, %r11
    pop %rax; pop %r9; pop %r8; pop %rcx; pop %rdx; pop %rsi; pop %rdi
    jmp *%r11
)");
#else
asm(R"(
    .text
    .globl objc_msgSend
    .type objc_msgSend, %function
objc_msgSend:
    stp x29, x30, [sp, -80]!
    stp x0, x1, [sp, 16]; stp x2, x3, [sp, 32]; stp x4, x5, [sp, 48]; stp x6, x7, [sp, 64]
    bl find_method
    mov x16, x0
    ldp x0, x1, [sp, 16]; ldp x2, x3, [sp, 32]; ldp x4, x5, [sp, 48]; ldp x6, x7, [sp, 64]
    ldp x29, x30, [sp], 80
    br x16
)");
#endif

SEL sel_registerName(const char* name) { return &*selectors.insert(name).first; }

id objc_getClass(const char* name) { return *objects.insert(new Object{std::string("+") + name}).first; }

size_t objc_autoreleasePoolPush() {
    pools.emplace_back();
    live++;
    return (size_t)&pools + pools.size();
}

void objc_autoreleasePoolPop(size_t pool) {
    if (!expect(!pools.empty() && pool == (size_t)&pools + pools.size(), "a pool is popped out of order or on another thread")) return;
    for (id object : pools.back()) {
        if (expect(object->references > 0, "an autoreleased object was also released")) release(object);
    }
    pools.pop_back();
    live--;
}

id MTLCreateSystemDefaultDevice() {
    vector_align = 4;
    flushes_subnormals = true;
    return setting("default device", 1) && setting("devices", 1) ? make("MTLDevice") : nullptr;
}

id MTLCopyAllDevices() {
    id all = make("NSArray");
    if (setting("devices", 1)) all->other = make("MTLDevice");
    return all;
}

}
