#include "emulator.h"

#include <setjmp.h>
#include <ucontext.h>

#include <cstring>
#include <map>

namespace emulator {

long live;
bool flushes_subnormals;
unsigned long vector_align = 16;
alignas(16) unsigned char shared_memory[64 << 10];

namespace {

std::string complaints;
std::map<std::string, long> settings;
long calls;
uint64_t coin;
const char* const uneven_barrier = "only some threads reach a barrier";

// An address is a mark that no other argument resembles, the number of its span, and an offset.
const Address address_mark = 0xfff7;
struct Span {
    char* host;
    size_t bytes;
};
Span spans[1 << 16];
uint16_t last_span;

std::map<std::string, const Entry*>& entries() {
    static std::map<std::string, const Entry*> all;
    return all;
}

// A group's threads are fibers, each of which runs to its next barrier in turn.
struct Fiber {
    jmp_buf resume;
    bool started, finished;
    alignas(16) char stack[24 << 10];
};
Fiber fibers[256];
jmp_buf scheduler;
struct {
    const Entry* kernel;
    const void* args;
    unsigned lane, group, item;
    bool on_fiber;
} now;

void run_lanes() {
    for (;;) {
        now.kernel->body(now.args, now.lane, now.group, now.item);
        fibers[now.lane].finished = true;
        barrier();
    }
}

// swapcontext would make a system call for every switch, so a context only starts each fiber.
__attribute__((noinline)) void resume(Fiber& fiber) {
    now.on_fiber = true;
    if (_setjmp(scheduler)) return;
    if (fiber.started) _longjmp(fiber.resume, 1);
    fiber.started = true;
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = fiber.stack;
    context.uc_stack.ss_size = sizeof fiber.stack;
    makecontext(&context, run_lanes, 0);
    setcontext(&context);
}

// Flushes subnormals to zero, or keeps them again.
void flush(bool on) {
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr((__builtin_ia32_stmxcsr() & ~0x8040) | (on ? 0x8040 : 0));
#else
    __builtin_aarch64_set_fpcr((__builtin_aarch64_get_fpcr() & ~(1u << 24)) | unsigned(on) << 24);
#endif
}

void run_group() {
    unsigned lanes = now.kernel->lanes;
    memset(shared_memory, 0xff, now.kernel->shared_bytes);
    for (unsigned finished = 0, round = 0; finished == 0; round++) {
        // A missing barrier shows in one order or in the other.
        bool backwards = toss();
        for (unsigned i = 0; i < lanes; i++) {
            now.lane = backwards ? lanes - 1 - i : i;
            if (round == 0 && finished > 0) {
                // A kernel without barriers needs no fibers.
                now.on_fiber = false;
                now.kernel->body(now.args, now.lane, now.group, now.item);
                finished++;
            } else {
                fibers[now.lane].finished = false;
                resume(fibers[now.lane]);
                finished += fibers[now.lane].finished;
            }
        }
        if (!expect(finished == 0 || finished == lanes, uneven_barrier)) {
            for (Fiber& fiber : fibers) fiber.started = false;
        }
    }
}

}

Entry::Entry(const char* name, unsigned lanes, unsigned arg_bytes, unsigned binding, unsigned shared_bytes, Body* body)
    : name(name), lanes(lanes), arg_bytes(arg_bytes), binding(binding), shared_bytes(shared_bytes), body(body) {
    entries()[name] = this;
}

void barrier() {
    if (expect(now.on_fiber, uneven_barrier) && !_setjmp(fibers[now.lane].resume)) _longjmp(scheduler, 1);
}

void misaligned() { complain(std::string(now.kernel->name) + " makes a misaligned vector load"); }

void complain(const std::string& what) {
    if (complaints.find(what) == std::string::npos) complaints += what + "\n";
}

long setting(const char* name, long usual) {
    auto found = settings.find(name);
    return found == settings.end() ? usual : found->second;
}

bool must_fail() {
    long failing = setting("failing call", 0);
    return ++calls == failing || (failing && calls > failing && setting("failures stick", 0));
}

bool toss() {
    coin = coin * 6364136223846793005u + 1442695040888963407u;
    return coin >> 63;
}

Address expose(void* host, size_t bytes) {
    while (spans[++last_span].host) {}
    spans[last_span] = {(char*)host, bytes};
    return address_mark << 48 | Address(last_span) << 32;
}

void withdraw(Address start) { spans[uint16_t(start >> 32)] = {}; }

Address start_of(Address address) { return address >> 32 << 32; }

void* resolve(Address address, size_t bytes) {
    Span span = spans[uint16_t(address >> 32)];
    bool exposed = address >> 48 == address_mark && span.host && uint32_t(address) + bytes <= span.bytes;
    return expect(exposed, "an address is outside the GPU's memory, or was freed") ? span.host + uint32_t(address) : nullptr;
}

const Entry* find_kernel(const std::string& name) {
    auto found = entries().find(name);
    return found == entries().end() ? nullptr : found->second;
}

void run(const Entry& kernel, unsigned groups, unsigned items, std::vector<uint8_t> args, const std::function<bool(Address)>& allowed) {
    if (!expect(args.size() == kernel.arg_bytes, "a kernel's arguments have the wrong size")) return;
    Address* words = (Address*)args.data();
    for (size_t i = 0; i < args.size() / sizeof(Address); i++) {
        if (words[i] >> 48 != address_mark) continue;
        if (!allowed(start_of(words[i]))) return complain(std::string(kernel.name) + " uses memory that was not declared");
        if (!(words[i] = (Address)resolve(words[i], 1))) return;
    }
    now.kernel = &kernel;
    now.args = args.data();
    // Groups that depend on each other's order give results that change.
    bool backwards = toss();
    flush(flushes_subnormals);
    for (uint64_t i = 0, n = uint64_t(groups) * items; i < n; i++) {
        uint64_t index = backwards ? n - 1 - i : i;
        now.group = index % groups;
        now.item = index / groups;
        run_group();
    }
    flush(false);
}

}

// The test's side.
extern "C" {

void fake_reset() {
    emulator::complaints.clear();
    emulator::settings.clear();
    emulator::calls = emulator::live = emulator::coin = 0;
}

void fake_set(const char* name, long value) { emulator::settings[name] = value; }

long fake_calls() { return emulator::calls; }

const char* fake_complaints() {
    if (emulator::live) emulator::complain(std::to_string(emulator::live) + " objects were never freed");
    return emulator::complaints.c_str();
}

}
