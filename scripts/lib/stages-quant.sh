# ggml's weight formats, against the gguf Python package. Sourced by scripts/test.

: "${GGUF_PYTHON_PREFIX:=$BUILD/tools/gguf-python}"

# On the devices that ANYWARP_TEST_DEVICES lists, or else on the CPU.
stage_quants() {
    local python=$GGUF_PYTHON_PREFIX/bin/python devices
    IFS=, read -ra devices <<<"${ANYWARP_TEST_DEVICES:-cpu}"
    if ! "$python" -c 'import gguf' 2>/dev/null; then
        python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
        say "Installing gguf into $GGUF_PYTHON_PREFIX"
        python3 -m venv "$GGUF_PYTHON_PREFIX"
        "$python" -m pip install -q --disable-pip-version-check gguf
    fi
    cargo build --workspace --example convert_weights
    "$python" scripts/compare_quants.py "$BUILD/debug/examples/convert_weights" "${devices[@]}"
}
