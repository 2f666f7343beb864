# The kernel library, and what is built on it, on the software GPUs. Sourced by scripts/test.

# The tests that take no device are left to the `unit` stage.
library_on() {
    # Lavapipe need not optimise kernels that run once, on small shapes.
    export ANYWARP_TEST_DEVICES=$1 GALLIVM_PERF=nopt
    cargo test --workspace --test suite -- --skip _cpu:: --skip each_instruction_set
    # Each model compiles kernels of its own, so a brief run takes one.
    local models=model::qwen2
    [ -z "${ANYWARP_TEST_THOROUGH:-}" ] || models=model::
    cargo test --workspace --no-fail-fast --test gguf --test llm -- loading:: $models
}

# A device compiles one kernel at a time, so each has its own process.
stage_library() {
    local device devices=(metal-sim) processes=() index failed=
    if need_lavapipe; then devices+=(vulkan wgpu); fi
    cargo test --workspace --test suite --test gguf --test llm --no-run
    for device in "${devices[@]}"; do
        library_on "$device" >"$BUILD/library-$device.log" 2>&1 &
        processes+=($!)
    done
    for index in "${!devices[@]}"; do
        device=${devices[index]}
        wait "${processes[index]}" || failed="$failed $device"
        say "$device"
        cat "$BUILD/library-$device.log"
    done
    [ -z "$failed" ] || fail "the library's tests failed on:$failed"
}

stage_library_thorough() { ANYWARP_TEST_THOROUGH=1 stage_library; }
